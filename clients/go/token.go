package charmline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// bearer is a token, or else the path of a file that holds one and may be replaced.
type bearer struct{ token, path string }

func (b bearer) read() (string, error) {
	token := b.token
	if token == "" {
		content, err := os.ReadFile(b.path)
		if err != nil {
			return "", fmt.Errorf("cannot read the token that CHARMLINE_TOKEN_FILE names: %w", err)
		}
		if token = strings.Trim(string(content), "\ufeff \t\r\n"); token == "" {
			return "", fmt.Errorf("%s is empty; put the token in it, or unset CHARMLINE_TOKEN_FILE", b.path)
		}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", errors.New("the token must be printable ASCII; look for a line break at its end")
	}
	return token, nil
}

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := b.read()
	return map[string]string{"authorization": "Bearer " + token}, err
}

func (bearer) RequireTransportSecurity() bool { return false }
