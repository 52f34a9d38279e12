package kafkaflags

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Explain words a failure to connect to brokers as one line, with its likeliest remedy.
func Explain(brokers []string, err error) error {
	cause, remedy := diagnose(err)
	return fmt.Errorf("cannot reach Kafka at %s (%w); %s", strings.Join(brokers, ","), cause, remedy)
}

func diagnose(err error) (cause error, remedy string) {
	alert, _ := errors.AsType[*net.OpError](err)
	// franz-go tells its guesses apart only in words.
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return err, "correct --sasl-user and its password, or the token"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return err, "give --sasl a mechanism that the brokers enable"
	case errors.Is(err, kerr.IllegalSaslState):
		return errors.New("the port does not take SASL"), "leave --sasl out, or give --brokers the SASL port"
	case is[x509.HostnameError](err):
		return err, "give --brokers a name that the certificate has, or pass that name as --tls-server-name"
	case is[x509.UnknownAuthorityError](err):
		return err, "pass the authority that signed the brokers' certificates as --tls-ca-file"
	case is[*tls.CertificateVerificationError](err):
		return err, "renew the brokers' certificates, or correct this host's clock"
	case alert != nil && alert.Op == "remote error":
		return err, "pass a certificate that the brokers trust as --tls-cert-file and --tls-key-file"
	case says("tls alert record"):
		return errors.New("the port speaks TLS"), "add --tls"
	case is[handshakeError](err):
		return errors.New("the TLS handshake was not answered"), "if the port is a plain one, leave the --tls flags out or give --brokers the TLS port"
	case is[*kgo.ErrFirstReadEOF](err) && says("SASL"):
		return errors.New("the broker hung up on the first request"), "if it wants a login, add --sasl"
	case is[*kgo.ErrFirstReadEOF](err):
		return errors.New("the broker hung up at once"), "if it wants TLS or a client certificate, add --tls or --tls-cert-file"
	}
	return err, "start it, or correct --brokers"
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

// ExplainDenial adds the remedy to an error that comes of a missing ACL, and leaves others alone.
func ExplainDenial(err error) error {
	for _, denial := range []error{kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed} {
		if errors.Is(err, denial) {
			return fmt.Errorf("%w; grant the ACLs that Millrace's docs/security.md lists", err)
		}
	}
	return err
}
