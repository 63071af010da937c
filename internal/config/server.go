package config

// Server is the gRPC service.
type Server struct {
	Listen string `yaml:"listen" default:"127.0.0.1:8471" doc:"Address of the gRPC API."`
	TLS    *TLS   `yaml:"tls" doc:"Serve gRPC over TLS."`
}

// Ops is the listener for probes, metrics and the console.
type Ops struct {
	Listen string `yaml:"listen" default:"127.0.0.1:8472" doc:"Address of /healthz, /readyz, /metrics and the console."`
	TLS    *TLS   `yaml:"tls" doc:"Serve HTTPS."`
	Pprof  bool   `yaml:"pprof" default:"false" doc:"Serve Go's profiles under /debug/pprof/, to clients on this machine."`
}
