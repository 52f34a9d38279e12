package kafkaflags

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testcert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pinger makes the options once, and a new connection for each ping.
func pinger(t *testing.T, f Flags) func() error {
	options, err := f.Options()
	must(t, err)
	return func() error {
		client, err := kgo.NewClient(options...)
		must(t, err)
		defer client.Close()
		return client.Ping(t.Context())
	}
}

func TestBadFlagsAreRefusedByNameWithoutTheSecret(t *testing.T) {
	const hidden = "s3cret"
	empty, cert := filepath.Join(t.TempDir(), "empty"), testcert.New(t, "a", nil)
	must(t, os.WriteFile(empty, []byte("\n"), 0o600))
	remote := []string{"localhost:9092", "kafka.invalid:9092"} // never dialled
	for _, c := range []struct {
		flags Flags
		want  string
	}{
		{Flags{SASL: "gssapi"}, "want plain, scram"},
		{Flags{SASLPassword: hidden}, "no mechanism"},
		{Flags{SASL: "plain", SASLPassword: hidden}, "needs --sasl-user"},
		{Flags{SASL: "scram-sha-256", SASLUser: "u"}, "--sasl-password or --sasl-password-file"},
		{Flags{SASL: "scram-sha-512", SASLUser: "u", SASLPassword: hidden, SASLPasswordFile: empty}, "not both"},
		{Flags{SASL: "plain", SASLUser: "u", SASLPasswordFile: hidden}, "--sasl-password-file: no such file"},
		{Flags{SASL: "oauthbearer", SASLTokenFile: empty}, "is empty"},
		{Flags{Brokers: remote, SASL: "plain", SASLUser: "u", SASLPassword: hidden}, "kafka.invalid:9092 in clear"},
		{Flags{Brokers: remote, SASL: "oauthbearer", SASLToken: hidden}, "--sasl-allow-cleartext"},
		{Flags{TLSCAFile: empty}, "holds no certificate"},
		{Flags{TLSCertFile: cert.CertFile}, "needs both"},
		{Flags{TLSCertFile: cert.CertFile, TLSKeyFile: hidden}, "--tls-key-file: no such file"},
		{Flags{TLSCertFile: cert.CertFile, TLSKeyFile: testcert.New(t, "b", nil).KeyFile}, "does not match"},
	} {
		if _, err := c.flags.Options(); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), hidden) {
			t.Errorf("%+v: %v; want %q", c.flags, err, c.want)
		}
	}
}

// The mechanism only returns what it would send; nothing is dialled.
func TestASecretGoesInClearOnlyToLoopbackOrByChoice(t *testing.T) {
	for _, c := range []struct {
		flags      Flags
		advertised string
		sent       bool
	}{
		{Flags{}, "127.0.0.1:9092", true},
		{Flags{}, "[::1]:9092", true},
		{Flags{}, "kafka.invalid:9092", false},
		{Flags{}, "localhost.invalid:9092", false},
		{Flags{TLS: true}, "kafka.invalid:9092", true},
		{Flags{SASLAllowCleartext: true}, "kafka.invalid:9092", true},
	} {
		f := c.flags
		f.Brokers, f.SASL, f.SASLUser, f.SASLPassword = []string{"localhost:9092"}, "plain", "u", "s3cret"
		mechanism, err := f.mechanism()
		must(t, err)
		_, message, err := mechanism.Authenticate(t.Context(), c.advertised)
		if sent := strings.Contains(string(message), "s3cret"); sent != c.sent || sent == (err != nil) {
			t.Errorf("%+v to %s: sent %t, error %v", c.flags, c.advertised, sent, err)
		}
	}
}

func TestACertificateMayFollowAByteOrderMark(t *testing.T) {
	path := testcert.New(t, "a", nil).KeyFile
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, append([]byte("\ufeff"), text...), 0o600))
	_, err = (&Flags{TLSCertFile: path, TLSKeyFile: path}).Options()
	must(t, err)
}

func TestARotatedPasswordIsUsedByTheNextConnection(t *testing.T) {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "u", " new "))
	defer broker.Close()
	file := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(file, []byte("old\n"), 0o600))
	ping := pinger(t, Flags{Brokers: broker.ListenAddrs(), SASL: "scram-sha-256", SASLUser: "u", SASLPasswordFile: file})
	if ping() == nil {
		t.Fatal("the old password was accepted")
	}
	must(t, os.WriteFile(file, []byte(" new \r\n"), 0o600))
	must(t, ping())
}

func TestRotatedCertificatesAreUsedByTheNextConnection(t *testing.T) {
	authority, oldAuthority := testcert.New(t, "new", nil), testcert.New(t, "old", nil)
	server := testcert.New(t, "broker", authority)
	pair, err := tls.LoadX509KeyPair(server.CertFile, server.KeyFile)
	must(t, err)
	trusted, err := os.ReadFile(authority.CertFile)
	must(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM(trusted)
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.TLS(config))
	defer broker.Close()

	own := testcert.New(t, "client", oldAuthority).KeyFile
	ping := pinger(t, Flags{Brokers: broker.ListenAddrs(), TLSCAFile: oldAuthority.CertFile, TLSCertFile: own, TLSKeyFile: own})
	if err := ping(); !is[x509.UnknownAuthorityError](err) {
		t.Fatalf("with the old authority: %v", err)
	}
	must(t, os.Rename(authority.CertFile, oldAuthority.CertFile))
	if err := ping(); err == nil || is[x509.UnknownAuthorityError](err) {
		t.Fatalf("with the new authority and the old certificate: %v", err)
	}
	must(t, os.Rename(testcert.New(t, "client", authority).KeyFile, own))
	must(t, ping())
}
