// Package kafkaflags is the part of a command line that says how to reach Kafka: the brokers,
// TLS and SASL. Files are read again for each connection, so what they hold may rotate.
package kafkaflags

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Flags is embedded in a kong command, with `embed:""`.
type Flags struct {
	Brokers []string `required:"" placeholder:"HOST:PORT" help:"Kafka brokers to start from."`

	TLS           bool   `group:"Kafka security" name:"tls" help:"Use TLS. The other --tls flags imply it."`
	TLSCAFile     string `group:"Kafka security" name:"tls-ca-file" placeholder:"PEM" help:"Trust these authorities, and not the system's."`
	TLSCertFile   string `group:"Kafka security" name:"tls-cert-file" placeholder:"PEM" help:"This client's certificate, for mutual TLS."`
	TLSKeyFile    string `group:"Kafka security" name:"tls-key-file" placeholder:"PEM" help:"The key of that certificate."`
	TLSServerName string `group:"Kafka security" name:"tls-server-name" placeholder:"NAME" help:"The name in the brokers' certificates, if it is not their address."`

	SASL               string `group:"Kafka security" name:"sasl" placeholder:"MECHANISM" help:"plain, scram-sha-256, scram-sha-512 or oauthbearer."`
	SASLUser           string `group:"Kafka security" name:"sasl-user" placeholder:"NAME" help:"The user, for plain and scram."`
	SASLPassword       string `group:"Kafka security" name:"sasl-password" placeholder:"SECRET" help:"The password. Prefer the variable or the file: a flag shows in the process list."`
	SASLPasswordFile   string `group:"Kafka security" name:"sasl-password-file" placeholder:"FILE" help:"A file that holds the password."`
	SASLToken          string `group:"Kafka security" name:"sasl-token" placeholder:"SECRET" help:"The token, for oauthbearer."`
	SASLTokenFile      string `group:"Kafka security" name:"sasl-token-file" placeholder:"FILE" help:"A file that holds the token, and that something else keeps fresh."`
	SASLAllowCleartext bool   `group:"Kafka security" name:"sasl-allow-cleartext" help:"Send a plain password or a token to another host without TLS."`
}

// Options returns the seed brokers and the security settings of a client. It reads each file
// once, so that a wrong name is reported at start.
func (f *Flags) Options() ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.SeedBrokers(f.Brokers...)}
	var tlsErr error
	if f.usesTLS() {
		_, tlsErr = f.tlsConfig()
		options = append(options, kgo.Dialer(f.dialTLS))
	}
	mechanism, saslErr := f.mechanism()
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	if err := errors.Join(tlsErr, saslErr); err != nil {
		return nil, err
	}
	return options, nil
}
