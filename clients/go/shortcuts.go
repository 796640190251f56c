package charmline

import (
	"context"
	"fmt"

	"charmline.invalid/charmline/charmlinev1"
)

// Install deploys a source in a new model, as the instance of that name.
func (c *Client) Install(
	ctx context.Context, name string, source *charmlinev1.Source, options ...Option,
) *Operation[*charmlinev1.RevisionResult] {
	request := &charmlinev1.InstallRequest{Name: name, Source: source}
	return Follow[*charmlinev1.RevisionResult](ctx, c, c.Connector.Install, request, options...)
}

// Upgrade brings an instance to a source. A nil source stands for the current revision.
func (c *Client) Upgrade(
	ctx context.Context, name string, source *charmlinev1.Source, options ...Option,
) *Operation[*charmlinev1.RevisionResult] {
	request := &charmlinev1.UpgradeRequest{Name: name, Source: source}
	return Follow[*charmlinev1.RevisionResult](ctx, c, c.Connector.Upgrade, request, options...)
}

// Rollback brings an instance back to a revision. Zero means the one before the current one.
func (c *Client) Rollback(
	ctx context.Context, name string, revision uint32, options ...Option,
) *Operation[*charmlinev1.RevisionResult] {
	request := &charmlinev1.RollbackRequest{Name: name, Revision: revision}
	return Follow[*charmlinev1.RevisionResult](ctx, c, c.Connector.Rollback, request, options...)
}

// Uninstall destroys an instance's model.
func (c *Client) Uninstall(
	ctx context.Context, name string, options ...Option,
) *Operation[*charmlinev1.UninstallResult] {
	request := &charmlinev1.UninstallRequest{Name: name}
	return Follow[*charmlinev1.UninstallResult](ctx, c, c.Connector.Uninstall, request, options...)
}

// RunAction runs an action on an application's leader. The parameters are converted by [ToStruct].
func (c *Client) RunAction(
	ctx context.Context, model, application, action string, parameters map[string]any, options ...Option,
) *Operation[*charmlinev1.RunActionResult] {
	values, err := ToStruct(parameters)
	if err != nil {
		return &Operation[*charmlinev1.RunActionResult]{err: fmt.Errorf("cannot send the parameters: %w", err)}
	}
	request := &charmlinev1.RunActionRequest{Model: model, Application: application, Action: action, Parameters: values}
	return Follow[*charmlinev1.RunActionResult](ctx, c, c.Actions.RunAction, request, options...)
}
