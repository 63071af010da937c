// Package caller carries who made a request from the access check to the service.
package caller

import "context"

// Caller is an authenticated identity.
type Caller struct {
	// Name is recorded with the changes that the caller makes.
	Name string
	// Sources limits the subscriptions whose events the caller may get. Empty means no limit.
	Sources []string
}

type key struct{}

// With attaches the caller to a request's context.
func With(ctx context.Context, c Caller) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the request's caller, or the zero Caller.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(key{}).(Caller)
	return c
}
