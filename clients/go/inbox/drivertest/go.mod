module github.com/kanca-dev/kanca/clients/go/inbox/drivertest

go 1.26.0

require (
	github.com/jackc/pgx/v5 v5.13.0
	github.com/kanca-dev/kanca v0.0.0
	github.com/mattn/go-sqlite3 v1.14.55
	google.golang.org/protobuf v1.36.12
)

require (
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	github.com/jackc/puddle/v2 v2.2.3 // indirect
	golang.org/x/net v0.63.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	google.golang.org/genproto/googleapis/rpc v0.0.0-20261123191846-1e707ab9fbc2 // indirect
	google.golang.org/grpc v1.85.0 // indirect
)

replace github.com/kanca-dev/kanca => ../../../..
