package deploy

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/graph"
	"github.com/millrace-go/millrace/internal/shoptest"
	"github.com/millrace-go/millrace/internal/testcert"
	"github.com/millrace-go/millrace/internal/testenv"
)

func TestSecuredCluster(t *testing.T) {
	t.Parallel()
	b := startSecureBroker(t)
	for name, test := range map[string]func(*testing.T, *secureBroker){
		"each mechanism runs a service":           testMechanisms,
		"a mistake gives one line with a remedy":  testMistakes,
		"a token rotates under a running service": testTokenRotation,
		"the listed ACLs are enough":              testACLs,
		"so are those of capture and orderjoin":   testPipelineACLs,
		"a missing ACL stops the service":         testMissingACL,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, b) })
	}
}

func (b *secureBroker) loginFlags(mechanism, user string) []string {
	return []string{"--brokers", b.login, "--tls-ca-file", b.authority.CertFile, "--sasl", mechanism, "--sasl-user", user}
}

// A counter is wordcount, run by a user in the namespace of the same name.
type counter struct {
	*testing.T
	*secureBroker
	namespace, binary, stateDir string
}

func (b *secureBroker) newCounter(t *testing.T, user string) *counter {
	c := &counter{t, b, user + ".", testenv.Build(t, "../services/wordcount"), t.TempDir()}
	_, err := b.admin.CreateTopic(t.Context(), 1, 1, nil, c.namespace+"words")
	must(t, err)
	c.grant(user, "run")
	return c
}

func (c *counter) grant(user, command string) {
	c.allow(c.T, user, command, "APP", c.namespace+"wordcount", "INPUT", c.namespace+"words")
}

func (c *counter) command(name string, flags ...string) *exec.Cmd {
	return exec.Command(c.binary, append([]string{
		name, "--namespace", c.namespace, "--partitions=1", "--state-dir", c.stateDir, "--http=off", "--idle-timeout=100ms",
	}, flags...)...)
}

func withPasswordFile(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(os.Environ(), "MILLRACE_SASL_PASSWORD_FILE="+writeFile(t, "password", password+"\n"))
	return cmd
}

func (c *counter) awaitTotal(count int) {
	c.Helper()
	awaitValue(c.T, []string{c.open}, c.namespace+"wordcount.totals", fmt.Sprintf(`"count":%d}`, count))
}

// token is a JWT without a signature, which is what Kafka's built-in validator takes.
func token(user string, life time.Duration) string {
	part := func(json string) string { return base64.RawURLEncoding.EncodeToString([]byte(json)) + "." }
	return part(`{"alg":"none"}`) + part(fmt.Sprintf(`{"sub":%q,"exp":%d}`, user, time.Now().Add(life).Unix()))
}

func testMechanisms(t *testing.T, b *secureBroker) {
	b.addScramUser(t, "scram256", kadm.ScramSha256)
	b.addScramUser(t, "scram512", kadm.ScramSha512)
	certificate := testcert.New(t, "mutual", b.authority)
	for user, flags := range map[string][]string{
		"scram256": b.loginFlags("scram-sha-256", "scram256"),
		"scram512": b.loginFlags("SCRAM-SHA-512", "scram512"),
		"plain":    b.loginFlags("plain", "plain"),
		"mutual": {
			"--brokers", b.mutual, "--tls-ca-file", b.authority.CertFile, "--tls-server-name", "broker",
			"--tls-cert-file", certificate.CertFile, "--tls-key-file", certificate.KeyFile,
		},
	} {
		t.Run(user, func(t *testing.T) {
			c := b.newCounter(t, user)
			b.send(t, c.namespace+"words", "1000,tea", "2000,tea")
			cmd := c.command("run", append(flags, "--drain", "--log-level=debug")...)
			if user != "mutual" {
				withPasswordFile(t, cmd)
			}
			p := testenv.StartCommand(t, cmd)
			if code := p.Wait(patience); code != 0 || strings.Contains(p.Stderr(), password) {
				t.Fatalf("exit code %d, or the password is in the log", code)
			}
			c.awaitTotal(2)
		})
	}
}

func testMistakes(t *testing.T, b *secureBroker) {
	b.addScramUser(t, "careless", kadm.ScramSha512)
	c, trust, stranger := b.newCounter(t, "careless"), "--tls-ca-file="+b.authority.CertFile, testcert.New(t, "stranger", nil)
	const wrong = "n0t-the-secret"
	login := append(b.loginFlags("scram-sha-512", "careless"), "--sasl-password", password)
	mistakes := []struct {
		name, remedy string
		flags        []string
		process      *testenv.Process
	}{
		{name: "a wrong password", remedy: "correct --sasl-user and its password", flags: append(b.loginFlags("scram-sha-512", "careless"), "--sasl-password", wrong)},
		{name: "a wrong token", remedy: "or the token", flags: []string{"--brokers", b.login, trust, "--sasl=oauthbearer", "--sasl-token", wrong}},
		{name: "an untrusted certificate", remedy: "as --tls-ca-file", flags: slices.Concat(login, []string{"--tls-ca-file", stranger.CertFile})},
		{name: "another name", remedy: "as --tls-server-name", flags: slices.Concat(login, []string{"--tls-server-name=elsewhere"})},
		{name: "plain text to a TLS port", remedy: "(the port speaks TLS); add --tls", flags: []string{"--brokers", b.login}},
		{name: "TLS to a plain port", remedy: "leave the --tls flags out", flags: []string{"--brokers", b.open, trust}},
		{name: "no login", remedy: "add --sasl", flags: []string{"--brokers", b.login, trust}},
		{name: "a login on a port without", remedy: "leave --sasl out", flags: []string{"--brokers", b.open, "--sasl=plain", "--sasl-user=plain", "--sasl-password", password}},
		{name: "no client certificate", remedy: "--tls-cert-file", flags: []string{"--brokers", b.mutual, trust}},
		{name: "no ACL", remedy: "grant the ACLs", flags: slices.Concat(login, []string{"--namespace=foreign."})},
	}
	for i, m := range mistakes { // together, since some are only given up on after seconds
		mistakes[i].process = testenv.StartCommand(t, c.command("run", append(m.flags, "--state-dir", t.TempDir())...))
	}
	for _, m := range mistakes {
		code, said := m.process.Wait(patience), m.process.Stderr()
		t.Logf("%s: %s", m.name, said)
		if code != 1 || strings.Count(said, "\n") != 1 || !strings.Contains(said, m.remedy) || strings.Contains(said, password) || strings.Contains(said, wrong) {
			t.Errorf("%s: exit code %d; want 1, and one line with %q and no secret", m.name, code, m.remedy)
		}
	}
}

// The broker has each connection log in again every few seconds, so only a service that has read
// the second token outlives the first.
func testTokenRotation(t *testing.T, b *secureBroker) {
	c := b.newCounter(t, "bearer")
	const life = 8 * time.Second
	file, expired := writeFile(t, "token", token("bearer", life)), time.After(life+time.Second)
	b.send(t, c.namespace+"words", "1000,tea", "60000,other")
	p := testenv.StartCommand(t, c.command("run", "--brokers", b.login, "--tls-ca-file", b.authority.CertFile, "--sasl=oauthbearer", "--sasl-token-file", file))
	await(t, "the service to have read its flags", func() bool {
		entries, _ := os.ReadDir(c.stateDir)
		return len(entries) > 0
	})
	must(t, os.Rename(writeFile(t, "token", token("bearer", time.Hour)), file))
	c.awaitTotal(1)
	<-expired
	b.send(t, c.namespace+"words", "1000,tea")
	c.awaitTotal(2)
	stop(t, p)
}

func stop(t testing.TB, p *testenv.Process) {
	t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(patience); code != 0 || strings.Contains(p.Stderr(), "AUTHORIZATION") {
		t.Fatalf("exit code %d, or something was denied", code)
	}
}

func testACLs(t *testing.T, b *secureBroker) {
	c := b.newCounter(t, "runner")
	for _, user := range []string{"runner", "resetter", "replayer"} {
		b.addScramUser(t, user, kadm.ScramSha512)
	}
	as := func(user string, flags ...string) []string {
		return append(b.loginFlags("scram-sha-512", user), flags...)
	}
	words, repartition := c.namespace+"words", c.namespace+"wordcount-windows-repartition"
	b.send(t, words, "1000,tea", "no time", "60000,other")
	p := testenv.StartCommand(t, withPasswordFile(t, c.command("run", as("runner")...)))
	c.awaitTotal(1)

	_, err := b.admin.UpdatePartitions(t.Context(), 2, words)
	must(t, err)
	toNewPartition := connect(t, []string{b.open}, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	await(t, "the new partition", func() bool {
		toNewPartition.ForceMetadataRefresh()
		return toNewPartition.ProduceSync(t.Context(), &kgo.Record{Topic: words, Partition: 1, Value: []byte("1000,tea")}).FirstErr() == nil
	})
	c.awaitTotal(2)
	await(t, "a purge", func() bool {
		starts, err := b.admin.ListStartOffsets(t.Context(), repartition)
		return err == nil && starts[repartition][0].Offset > 0
	})
	stop(t, p)

	c.grant("replayer", "dlq")
	millrace := testenv.Build(t, "../cmd/millrace")
	for _, action := range []string{"list", "replay"} {
		output(t, withPasswordFile(t, exec.Command(millrace, append([]string{"dlq", action, "wordcount"}, as("replayer", "--namespace", c.namespace)...)...)))
	}
	awaitValue(t, []string{b.open}, graph.ReplayTopic(c.namespace+"wordcount", words), "no time")

	c.grant("resetter", "reset")
	if said := output(t, withPasswordFile(t, c.command("reset", as("resetter", "--yes")...))); !strings.Contains(said, "has been reset") {
		t.Errorf("reset said %q", said)
	}
}

func testPipelineACLs(t *testing.T, b *secureBroker) {
	dsn, db := testenv.MySQL(t)
	must(t, shoptest.Generate(shoptest.Config{Lines: 20, OrphanLines: 0.5}).Load(t.Context(), db))
	for user, command := range map[string]string{"capturer": "capture", "joiner": "run"} {
		b.addScramUser(t, user, kadm.ScramSha512)
		for _, topic := range []string{"shop.ordermain", "shop.orderdetail"} {
			b.allow(t, user, command, "APP", "shop.orderjoin", "INPUT", topic, "OUTPUT", topic, "NAME", "shop.capture")
		}
	}
	start := func(program, user string, args ...string) *testenv.Process {
		args = slices.Concat(args, b.loginFlags("scram-sha-512", user), []string{"--mysql", dsn, "--namespace=shop.", "--partitions=1"})
		return testenv.StartCommand(t, withPasswordFile(t, exec.Command(testenv.Build(t, program), args...)))
	}
	capture := start("../cmd/millrace", "capturer", "capture", "ordermain", "orderdetail")
	service := start("../services/orderjoin", "joiner", "run", "--paid-status=1", "--state-dir", t.TempDir(), "--http=off", "--idle-timeout=100ms")
	awaitValue(t, []string{b.open}, "shop.orderjoin.joined", `"source":"missing"`) // which has been read back from the late topic
	stop(t, service)
	stop(t, capture)
}

func testMissingACL(t *testing.T, b *secureBroker) {
	for user, revoke := range map[string]*kadm.ACLBuilder{"no-group": kadm.NewACLs().Groups(), "no-transactions": kadm.NewACLs().TransactionalIDs()} {
		b.addScramUser(t, user, kadm.ScramSha512)
		c := b.newCounter(t, user)
		revoke.Allow("User:" + user).AllowHosts().Operations().ResourcePatternType(kadm.ACLPatternAny)
		_, err := b.admin.DeleteACLs(t.Context(), revoke)
		must(t, err)
		b.send(t, c.namespace+"words", "1000,tea")
		p := testenv.StartCommand(t, withPasswordFile(t, c.command("run", b.loginFlags("scram-sha-512", user)...)))
		if code := p.Wait(patience); code != 1 || !strings.Contains(p.Stderr(), "grant the ACLs") {
			t.Errorf("%s: exit code %d; want 1, and the remedy", user, code)
		}
	}
}
