package kafkaflags

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/millrace-go/millrace/internal/flagfile"
)

// mechanism returns nil if SASL is not asked for.
func (f *Flags) mechanism() (sasl.Mechanism, error) {
	password := secret{"--sasl-password", f.SASLPassword, f.SASLPasswordFile}
	token := secret{"--sasl-token", f.SASLToken, f.SASLTokenFile}
	scramAuth := func(context.Context) (scram.Auth, error) {
		pass, err := password.read()
		return scram.Auth{User: f.SASLUser, Pass: pass}, err
	}
	switch strings.ToLower(f.SASL) {
	case "":
		if f.SASLUser != "" || password.given() || token.given() {
			return nil, errors.New("credentials are given, but no mechanism; pass --sasl plain, scram-sha-256, scram-sha-512 or oauthbearer")
		}
		return nil, nil
	case "scram-sha-256":
		return scram.Sha256(scramAuth), f.checkUser(password)
	case "scram-sha-512":
		return scram.Sha512(scramAuth), f.checkUser(password)
	case "plain":
		return f.guard(f.checkUser(password), plain.Plain(func(context.Context) (plain.Auth, error) {
			pass, err := password.read()
			return plain.Auth{User: f.SASLUser, Pass: pass}, err
		}))
	case "oauthbearer":
		_, err := token.read()
		return f.guard(err, oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			text, err := token.read()
			return oauth.Auth{Token: text}, err
		}))
	}
	return nil, fmt.Errorf("--sasl is %q; want plain, scram-sha-256, scram-sha-512 or oauthbearer", f.SASL)
}

func (f *Flags) checkUser(password secret) error {
	if f.SASLUser == "" {
		return fmt.Errorf("--sasl %s needs --sasl-user", f.SASL)
	}
	_, err := password.read()
	return err
}

// A secret comes from a flag, or from the file that the flag's -file twin names.
type secret struct{ flag, value, file string }

func (s secret) given() bool { return s.value != "" || s.file != "" }

func (s secret) read() (string, error) {
	switch {
	case (s.value == "") == (s.file == ""):
		return "", fmt.Errorf("--sasl needs either %s or %[1]s-file, and not both", s.flag)
	case s.file == "":
		return s.value, nil
	}
	return flagfile.Value(s.flag+"-file", s.file)
}

// guard keeps a mechanism that sends its secret as it is off the open network.
func (f *Flags) guard(err error, mechanism sasl.Mechanism) (sasl.Mechanism, error) {
	if err != nil || f.usesTLS() || f.SASLAllowCleartext {
		return mechanism, err
	}
	for _, broker := range f.Brokers {
		if err := requireLoopback(broker); err != nil {
			return nil, err
		}
	}
	return loopbackOnly{mechanism}, nil
}

// loopbackOnly checks every connection, because a local broker can advertise others.
type loopbackOnly struct{ sasl.Mechanism }

func (m loopbackOnly) Authenticate(ctx context.Context, address string) (sasl.Session, []byte, error) {
	if err := requireLoopback(address); err != nil {
		return nil, nil, err
	}
	return m.Mechanism.Authenticate(ctx, address)
}

func requireLoopback(address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = address
	}
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		return nil
	}
	return fmt.Errorf("this --sasl mechanism would send its secret to %s in clear; add --tls, or --sasl-allow-cleartext if the network is trusted", address)
}
