package charmline

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ignoreFile = ".jujuignore"

var (
	// What tools keep beside code.
	ignoredAlways = defaultRules(".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__")
	// Juju's defaults also name /revision and /version, but it then writes both files back.
	ignoredInACharm = defaultRules("/build/", ignoreFile)

	globToken = regexp.MustCompile(`(?s)/\*\*/|\*\*|\[[^\]]+\]|\\.|.`)
	wildcards = map[string]string{"/**/": "/(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
)

// ignoreRules say what is left out of a packed folder. A charm's .jujuignore is read by Juju's
// rules, which unlike Git's have braces, and anchor a pattern only if it starts with a slash.
type ignoreRules struct {
	rules []ignoreRule
	// The charm's path in the archive, or empty if these are not a charm's rules.
	charm string
}

type ignoreRule struct {
	pattern             *regexp.Regexp
	keeps, isForFolders bool
}

// within returns the rules of the charm in folder, or r if it is no charm or lies within one.
func (r ignoreRules) within(files fs.FS, folder string) (ignoreRules, error) {
	if _, err := fs.Stat(files, path.Join(folder, "metadata.yaml")); r.charm != "" || err != nil {
		return r, nil
	}
	file := path.Join(folder, ignoreFile)
	own, err := fs.ReadFile(files, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if !utf8.Valid(own) || slices.Contains(own, 0) {
		return r, fmt.Errorf("%s is not UTF-8; save it as that", file)
	}
	rules := slices.Concat(r.rules, ignoredInACharm)
	for index, line := range strings.Split(strings.TrimPrefix(string(own), "\ufeff"), "\n") {
		line = strings.TrimLeftFunc(strings.TrimSuffix(line, "\r"), unicode.IsSpace)
		if line == "" || line[0] == '#' {
			continue
		}
		rule, err := parseRule(line)
		if err != nil {
			return r, fmt.Errorf("%s, line %d: the pattern cannot be read; check its brackets and braces", file, index+1)
		}
		rules = append(rules, rule)
	}
	return ignoreRules{rules, folder}, nil
}

// leaveOut takes an entry's path in the archive. The last rule that matches decides.
func (r ignoreRules) leaveOut(name string, isFolder bool) bool {
	name = "/" + strings.TrimPrefix(name, r.charm+"/")
	for _, rule := range slices.Backward(r.rules) {
		if (isFolder || !rule.isForFolders) && rule.pattern.MatchString(name) {
			return !rule.keeps
		}
	}
	return false
}

func defaultRules(lines ...string) (rules []ignoreRule) {
	for _, line := range lines {
		rule, _ := parseRule(line)
		rules = append(rules, rule)
	}
	return rules
}

func parseRule(line string) (ignoreRule, error) {
	glob, keeps := strings.CutPrefix(line, "!")
	for strings.HasSuffix(glob, " ") && !strings.HasSuffix(glob, `\ `) {
		glob = glob[:len(glob)-1]
	}
	glob, isForFolders := strings.CutSuffix(glob, "/")
	if glob = strings.TrimPrefix(glob, "**/"); !strings.HasPrefix(glob, "/") {
		glob = "**/" + glob
	}
	pattern, err := compileGlob(glob)
	return ignoreRule{pattern, keeps, isForFolders}, err
}

func compileGlob(glob string) (*regexp.Regexp, error) {
	expression, braces := "", 0
	for _, token := range globToken.FindAllString(glob, -1) {
		switch {
		case wildcards[token] != "":
			expression += wildcards[token]
		case token == "{":
			expression, braces = expression+"(?:", braces+1
		case token == "}" && braces > 0:
			expression, braces = expression+")", braces-1
		case token == "," && braces > 0:
			expression += "|"
		case token == "[":
			return nil, errors.New("a bracket is not closed")
		case strings.HasPrefix(token, "[!"):
			expression += "[^" + regexp.QuoteMeta(token[2:len(token)-1]) + "]"
		case token[0] == '[':
			expression += "[" + regexp.QuoteMeta(token[1:len(token)-1]) + "]"
		default:
			expression += regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		}
	}
	return regexp.Compile("(?s)^" + expression + "$")
}
