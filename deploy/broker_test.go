package deploy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-go/millrace/internal/testcert"
	"github.com/millrace-go/millrace/internal/testenv"
)

const password = "c0rrect, horse"

// A secureBroker is a real Kafka of the test's own, which denies whatever no ACL allows.
type secureBroker struct {
	// open is the administrator's plain port, login takes SASL over TLS, and mutual a certificate.
	open, login, mutual string
	authority           *testcert.Certificate
	client              *kgo.Client
	admin               *kadm.Client
}

func freeAddresses(t testing.TB, count int) (addresses []string) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

// sharedSettings are those of the development broker, as properties.
func sharedSettings(t *testing.T) string {
	env, err := os.ReadFile("../scripts/kafka/broker.env")
	must(t, err)
	var properties strings.Builder
	for line := range strings.Lines(string(env)) {
		if setting, ok := strings.CutPrefix(line, "KAFKA_"); ok {
			name, value, _ := strings.Cut(setting, "=")
			properties.WriteString(strings.ToLower(strings.ReplaceAll(name, "_", ".")) + "=" + value)
		}
	}
	return properties.String()
}

const secureSettings = `
listeners=PLAINTEXT://OPEN,SASL_SSL://LOGIN,SSL://MUTUAL,CONTROLLER://QUORUM
advertised.listeners=PLAINTEXT://OPEN,SASL_SSL://LOGIN,SSL://MUTUAL
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT
controller.quorum.voters=1@QUORUM
log.dirs=DATA
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=KEY
ssl.truststore.type=PEM
ssl.truststore.location=AUTHORITY
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config=MODULES.plain.PlainLoginModule required user_plain="PASSWORD";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=MODULES.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=MODULES.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=MODULES.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=4000
`

func startSecureBroker(t *testing.T) *secureBroker {
	java(t) // to skip before any work
	addresses := freeAddresses(t, 4)
	b := &secureBroker{open: addresses[0], login: addresses[1], mutual: addresses[2], authority: testcert.New(t, "authority", nil)}
	settings := strings.NewReplacer(
		"OPEN", b.open, "LOGIN", b.login, "MUTUAL", b.mutual, "QUORUM", addresses[3], "DATA", t.TempDir(), "PASSWORD", password,
		"KEY", testcert.New(t, "broker", b.authority).KeyFile, "AUTHORITY", b.authority.CertFile, "MODULES", "org.apache.kafka.common.security",
	).Replace(secureSettings)
	properties := writeFile(t, "server.properties", sharedSettings(t)+settings) // of two values, the later counts
	output(t, java(t, "kafka.tools.StorageTool", "format", "--cluster-id", "bWlsbHJhY2Utc2VjdXJlZA", "--config", properties))
	process := testenv.StartCommand(t, java(t, "kafka.Kafka", properties))

	b.client = connect(t, []string{b.open})
	b.admin = kadm.NewClient(b.client)
	await(t, "the broker to start", func() bool {
		select {
		case <-process.Exited():
			t.Fatal("the broker exited")
		default:
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return strings.Contains(process.Stderr(), "Kafka Server started") && b.client.Ping(ctx) == nil
	})
	return b
}

func (b *secureBroker) addScramUser(t *testing.T, user string, mechanism kadm.ScramMechanism) {
	results, err := b.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
	must(t, cmp.Or(err, results.Error()))
	await(t, "the broker to know "+user, func() bool {
		described, err := b.admin.DescribeUserSCRAMs(t.Context(), user)
		return err == nil && len(described[user].CredInfos) > 0
	})
}

var operations = map[string]kadm.ACLOperation{
	"Read": kadm.OpRead, "Write": kadm.OpWrite, "Create": kadm.OpCreate, "Delete": kadm.OpDelete,
	"Alter": kadm.OpAlter, "Describe": kadm.OpDescribe, "DescribeConfigs": kadm.OpDescribeConfigs,
}

// allow gives user the ACLs that the manual lists for a command, and no others, so the manual is
// what is tested. names replaces its placeholders.
func (b *secureBroker) allow(t *testing.T, user, command string, names ...string) {
	manual, err := os.ReadFile("../docs/security.md")
	must(t, err)
	rows := 0
	for line := range strings.Lines(string(manual)) {
		cells := strings.Split(strings.ReplaceAll(line, "`", ""), " | ")
		if cells[0] != "| "+command {
			continue
		}
		rows++
		name, prefixed := strings.CutSuffix(strings.NewReplacer(names...).Replace(cells[2]), "*")
		acls := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").ResourcePatternType(kadm.ACLPatternLiteral)
		if prefixed {
			acls.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		map[string]func(...string) *kadm.ACLBuilder{"Topic": acls.Topics, "Group": acls.Groups, "TransactionalId": acls.TransactionalIDs}[cells[1]](name)
		for operation := range strings.SplitSeq(cells[3], ", ") {
			_, err := b.admin.CreateACLs(t.Context(), acls.Operations(operations[operation]))
			must(t, err)
		}
		await(t, fmt.Sprint("the ACL ", cells[1:4]), func() bool {
			found, err := b.admin.DescribeACLs(t.Context(), acls)
			return err == nil && len(found[0].Described) > 0
		})
	}
	if rows == 0 {
		t.Fatalf("the manual lists no ACLs for %s", command)
	}
}

func (b *secureBroker) send(t *testing.T, topic string, values ...string) {
	for _, value := range values {
		must(t, b.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
}
