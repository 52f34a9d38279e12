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
	remedy, cause := diagnose(err)
	return fmt.Errorf("cannot reach Kafka at %s (%w); %s", strings.Join(brokers, ","), cause, remedy)
}

func diagnose(err error) (remedy string, cause error) {
	alert, _ := errors.AsType[*net.OpError](err)
	// franz-go tells its guesses apart only in words.
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "correct --sasl-user and its password, or the token", err
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "give --sasl a mechanism that the brokers enable", err
	case errors.Is(err, kerr.IllegalSaslState):
		return "leave --sasl out, or give --brokers the SASL port", errors.New("the port does not take SASL")
	case is[x509.HostnameError](err):
		return "give --brokers a name that the certificate has, or pass that name as --tls-server-name", err
	case is[x509.UnknownAuthorityError](err):
		return "pass the authority that signed the brokers' certificates as --tls-ca-file", err
	case is[*tls.CertificateVerificationError](err):
		return "renew the brokers' certificates, or correct this host's clock", err
	case alert != nil && alert.Op == "remote error":
		return "pass a certificate that the brokers trust as --tls-cert-file and --tls-key-file", err
	case says("tls alert record"):
		return "add --tls", errors.New("the port speaks TLS")
	case is[handshakeError](err):
		return "if the port is a plain one, leave the --tls flags out or give --brokers the TLS port", errors.New("the TLS handshake was not answered")
	case is[*kgo.ErrFirstReadEOF](err) && says("SASL"):
		return "if it wants a login, add --sasl", errors.New("the broker hung up on the first request")
	case is[*kgo.ErrFirstReadEOF](err):
		return "if it wants TLS or a client certificate, add --tls or --tls-cert-file, and else correct --brokers", errors.New("the broker hung up at once")
	}
	return "start it, or correct --brokers", err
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
