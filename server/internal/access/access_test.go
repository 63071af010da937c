package access

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	kancav1 "github.com/kanca-dev/kanca/gen/kanca/v1"
	"github.com/kanca-dev/kanca/internal/config"
)

// A synctest bubble's clock starts on the first of January 2000.
const (
	lasting  = "a-token-that-lasts"
	expiring = "a-token-that-expires"
	tokens   = lasting + ", {value: " + expiring + ", expires: 2000-01-01T01:00:00Z}"
)

func policyWith(t *testing.T, tokens string) *Policy {
	t.Helper()
	cfg, err := config.LoadBytes("kanca.yaml", []byte("access: {identities: {root: {roles: [admin, payloads], tokens: ["+tokens+"]}}}"))
	if err != nil {
		t.Fatal(err)
	}
	p, err := Load(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func newGuard(t *testing.T) *Guard {
	return NewGuard(policyWith(t, tokens), slog.New(slog.DiscardHandler))
}

func TestSessionsEndWithTheirTimeOrTheirToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(t)
		long, _, _ := g.SignIn(lasting)
		short, _, _ := g.SignIn(expiring)
		expect := func(when string, g *Guard, session string, want bool) {
			t.Helper()
			if id, err := g.Identify(Credentials{Session: session}); (err == nil) != want || id.Has(Admin) != want {
				t.Errorf("%s: %+v, %v; want it valid: %t", when, id, err, want)
			}
		}
		expect("at once", g, short, true)
		expect("on another server", newGuard(t), long, true)
		expect("with a later expiry", g, "1"+long, false)
		expect("without its token", NewGuard(policyWith(t, expiring), nil), long, false)
		if _, err := g.Identify(Credentials{Token: long}); err == nil || strings.Contains(long, lasting) {
			t.Errorf("the session %s holds a token, or passes for one", long)
		}
		time.Sleep(time.Hour)
		expect("after its token expired", g, short, false)
		expect("after an hour", g, long, true)
		time.Sleep(SessionLifetime - time.Hour)
		expect("after its lifetime", g, long, false)
	})
}

// idleStream has a request ready, and takes any response.
type idleStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s idleStream) Context() context.Context { return s.ctx }
func (idleStream) RecvMsg(any) error          { return nil }
func (idleStream) SendMsg(any) error          { return nil }

func TestAStreamEndsWhenItsTokenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		stream := idleStream{ctx: WithCredentials(t.Context(), Credentials{Token: expiring})}
		info := &grpc.StreamServerInfo{FullMethod: kancav1.OperatorService_WatchEvents_FullMethodName}
		err := newGuard(t).Stream(nil, stream, info, func(_ any, s grpc.ServerStream) error {
			if err := s.RecvMsg(&kancav1.WatchEventsRequest{}); err != nil {
				return err
			}
			<-s.Context().Done()
			if s.SendMsg(&kancav1.WatchEventsResponse{}) == nil {
				t.Error("a response went out after the token expired")
			}
			return nil
		})
		if status.Code(err) != codes.Unauthenticated || time.Since(began) != time.Hour {
			t.Errorf("it ended after %s with %v, want UNAUTHENTICATED after an hour", time.Since(began), err)
		}
	})
}

func TestAMethodWithoutARuleIsDenied(t *testing.T) {
	ctx, info := WithCredentials(t.Context(), Credentials{Token: lasting}), &grpc.UnaryServerInfo{FullMethod: "/kanca.v1.OperatorService/New"}
	_, err := newGuard(t).Unary(ctx, nil, info, func(context.Context, any) (any, error) { return nil, nil })
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("error = %v, want PERMISSION_DENIED", err)
	}
}
