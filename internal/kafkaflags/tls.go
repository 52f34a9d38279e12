package kafkaflags

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/millrace-go/millrace/internal/flagfile"
)

const dialTimeout = 10 * time.Second

func (f *Flags) usesTLS() bool {
	return f.TLS || f.TLSCAFile != "" || f.TLSCertFile != "" || f.TLSKeyFile != "" || f.TLSServerName != ""
}

// dialTLS fails if it meets files that are half replaced; the client then dials again.
func (f *Flags) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	config, err := f.tlsConfig()
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: config}
	conn, err := dialer.DialContext(ctx, network, address)
	if failed, _ := errors.AsType[*net.OpError](err); err != nil && (failed == nil || failed.Op != "dial") {
		return nil, handshakeError{err}
	}
	return conn, err
}

// A handshakeError comes from a port that took the connection.
type handshakeError struct{ error }

func (e handshakeError) Error() string { return "TLS handshake: " + e.error.Error() }
func (e handshakeError) Unwrap() error { return e.error }

func (f *Flags) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{ServerName: f.TLSServerName, MinVersion: tls.VersionTLS12}
	if f.TLSCAFile != "" {
		authorities, err := flagfile.Read("--tls-ca-file", f.TLSCAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca-file: %s holds no certificate; want PEM, not a Java trust store", f.TLSCAFile)
		}
	}
	if (f.TLSCertFile == "") != (f.TLSKeyFile == "") {
		return nil, errors.New("mutual TLS needs both --tls-cert-file and --tls-key-file, which may name one file")
	}
	if f.TLSCertFile != "" {
		certificate, certErr := flagfile.Read("--tls-cert-file", f.TLSCertFile)
		key, keyErr := flagfile.Read("--tls-key-file", f.TLSKeyFile)
		if err := errors.Join(certErr, keyErr); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(certificate, key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w; want a certificate and its unencrypted key, as PEM", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
