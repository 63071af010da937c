package app

import (
	"context"
	"errors"
	"net/http"
	"reflect"

	"github.com/kanca-dev/kanca/internal/config"
)

// serverRole is what the process needs of the gRPC server.
type serverRole interface {
	Run(context.Context) error
	Close()
	Ready() error
	Prepare(*config.Config) (commit func(), err error)
	Console() http.Handler
}

func checkServer(*config.Config) error { return nil }

func (p *process) openServer() error {
	if !p.Roles.Edge {
		return errors.New("this build has no server role")
	}
	return nil
}

// FetchKeys returns the struct that a source's fetch key decodes into.
func FetchKeys() reflect.Type { return reflect.TypeFor[config.Node]() }
