package registry_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-go/millrace/codec"
	"github.com/millrace-go/millrace/codec/internal/codectest"
	"github.com/millrace-go/millrace/codec/registry"
)

const (
	numberSchema = `{"type":"integer"}`
	seven        = "\x00\x00\x00\x00\x017"
)

func numberCodec(client *registry.Client) codec.Codec[int64] {
	return registry.JSON[int64](client.Subject("numbers-value"), numberSchema)
}

func wantSetting(t *testing.T, err error, text string) {
	t.Helper()
	if !errors.Is(err, codec.ErrMisconfigured) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v; want a wrong setting with %q", err, text)
	}
}

func ExampleJSON() {
	server := srfake.New()
	defer server.Close()

	type Click struct{ Page string }
	schemas := registry.New(server.URL())
	clicks := registry.JSON[Click](schemas.Subject("clicks-value"), `{"type":"object","properties":{"Page":{"type":"string"}}}`)

	data, err := clicks.Append(nil, &Click{"/home"})
	fmt.Printf("%q %v\n", data, err)
	// Output: "\x00\x00\x00\x00\x01{\"Page\":\"/home\"}" <nil>
}

func TestASchemaIsFetchedOnceAndOutlivesTheRegistry(t *testing.T) {
	fake, client := codectest.Registry(t)
	c := numberCodec(client)
	codectest.Encode(t, c, 7)
	var requests atomic.Int32
	fake.Intercept(func(http.ResponseWriter, *http.Request) bool { return requests.Add(1) < 0 })
	var tasks sync.WaitGroup
	for range 8 {
		tasks.Go(func() { _, _ = codectest.TryDecode(c, []byte(seven)) })
	}
	tasks.Wait()
	fake.Close()
	if n := codectest.Decode(t, c, codectest.Encode(t, c, 8)); n != 8 || requests.Load() != 1 {
		t.Fatalf("got %d after %d requests; want 8 after 1", n, requests.Load())
	}
}

func TestCorruptDataIsABadRecord(t *testing.T) {
	fake, client := codectest.Registry(t)
	c := numberCodec(client)
	codectest.Encode(t, c, 7)
	fake.SeedSchema("other", 1, 2, sr.Schema{Schema: `"long"`})
	for data, cause := range map[string]string{
		"":                      "not written through a schema registry",
		"\x00\x00\x00\x01":      "not written through a schema registry",
		"\x01\x00\x00\x00\x017": "not written through a schema registry",
		"\x00\xff\x00\x00\x017": "not written through a schema registry",
		"\x00\x00\x00\x00\x637": "no schema 99",
		"\x00\x00\x00\x00\x027": "schema 2 is AVRO",
		"\x00\x00\x00\x00\x01{": "",
		"\x00\x00\x00\x00\x01":  "",
	} {
		codectest.WantBadRecord(t, c, data, cause)
	}
	if _, err := codectest.TryDecode(c, nil); !errors.Is(err, codec.ErrNull) {
		t.Errorf("null gave %v", err)
	}
}

func TestAnUnknownIDIsAskedForAgain(t *testing.T) {
	fake, client := codectest.Registry(t)
	c := numberCodec(client)
	codectest.WantBadRecord(t, c, seven, "no schema 1")
	fake.SeedSchema("numbers-value", 1, 1, sr.Schema{Schema: numberSchema, Type: sr.TypeJSON})
	eventually(t, "the id is known", func() bool { return c.Decode([]byte(seven), new(int64)) == nil })
}

func TestAnswersAreOutagesOrWrongSettingsAndNeverShowCredentials(t *testing.T) {
	const password = "hunter2"
	header := base64.StdEncoding.EncodeToString([]byte("keyname:" + password))
	for status, want := range map[int]error{
		500: codec.ErrUnavailable, 503: codec.ErrUnavailable, 429: codec.ErrUnavailable, 408: codec.ErrUnavailable, 200: codec.ErrUnavailable,
		401: codec.ErrMisconfigured, 403: codec.ErrMisconfigured, 404: codec.ErrMisconfigured, 400: codec.ErrMisconfigured,
		409: codec.ErrMisconfigured, 422: codec.ErrMisconfigured,
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Basic "+header {
					t.Error("the URL's credentials were not sent")
				}
				w.WriteHeader(status)
				_, _ = fmt.Fprintf(w, "<p>%v %s", r.Header, password)
			}))
			defer server.Close()
			c := numberCodec(registry.New(strings.Replace(server.URL, "//", "//keyname:"+password+"@", 1)))
			for _, call := range []func() error{
				func() error { return c.Decode([]byte(seven), new(int64)) },
				func() error { _, err := c.Append(nil, new(int64)); return err },
			} {
				var err error
				eventually(t, "there is an answer", func() bool { err = call(); return !strings.Contains(fmt.Sprint(err), "no answer yet") })
				if text := fmt.Sprint(err); !errors.Is(err, want) || strings.Contains(text, password) || strings.Contains(text, header) || strings.Contains(text, "keyname") {
					t.Errorf("got %v; want %v, without credentials", err, want)
				}
			}
		})
	}
}

func TestAMalformedURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, url := range []string{"", "me:hunter2@127.0.0.1", "http://me:hunter2%@127.0.0.1", "http://127.0.0.1:1/hunter2@127.0.0.1", "http://127.0.0.1?key=hunter2"} {
		err := codec.Check(numberCodec(registry.New(url)))
		if wantSetting(t, err, "URL"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
	}
}

func TestAnUntrustedCertificateIsAWrongSetting(t *testing.T) {
	server := httptest.NewUnstartedServer(srfake.NewRegistry().Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	_, err := codectest.TryEncode(numberCodec(registry.New(server.URL)), 7)
	wantSetting(t, err, "TLS")
	codectest.Encode(t, numberCodec(registry.New(server.URL, sr.HTTPClient(server.Client()))), 7)
}

func TestACallReturnsWhileTheRegistryHangsAndItsAnswerIsKept(t *testing.T) {
	fake, client := codectest.Registry(t)
	codectest.Encode(t, numberCodec(client), 7)
	release := make(chan struct{})
	var requests atomic.Int32
	fake.Intercept(func(http.ResponseWriter, *http.Request) bool {
		requests.Add(1)
		<-release
		return false
	})
	c := numberCodec(registry.New(fake.URL(), sr.HTTPClient(&http.Client{})))
	for range 1000 {
		if err := c.Decode([]byte(seven), new(int64)); !errors.Is(err, codec.ErrUnavailable) {
			t.Errorf("got %v; want an outage", err)
		}
	}
	close(release)
	if n := codectest.Decode(t, c, []byte(seven)); n != 7 || requests.Load() != 1 {
		t.Fatalf("got %d after %d requests; want 7 after 1", n, requests.Load())
	}
}

func TestLookupOnlyNeverRegisters(t *testing.T) {
	fake, client := codectest.Registry(t)
	subject := client.Subject("numbers-value").LookupOnly()
	_, err := codectest.TryEncode(registry.JSON[int64](subject, numberSchema), 7)
	wantSetting(t, err, "lacks this schema")
	fake.SeedSchema("numbers-value", 1, 0x0102, sr.Schema{Schema: numberSchema, Type: sr.TypeJSON})
	if data := codectest.Encode(t, registry.JSON[int64](subject, numberSchema), 7); string(data) != "\x00\x00\x00\x01\x027" {
		t.Fatalf("got %q", data)
	}
}

func TestAnIncompatibleSchemaIsAWrongSettingWithTheRegistrysReason(t *testing.T) {
	fake, client := codectest.Registry(t)
	fake.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/versions") {
			return false
		}
		http.Error(w, `{"error_code":409,"message":"type changed"}`, http.StatusConflict)
		return true
	})
	_, err := codectest.TryEncode(numberCodec(client), 7)
	wantSetting(t, err, `subject "numbers-value" refuses the schema: "type changed"`)
}

func TestImportsAreRegisteredUnderTheirNames(t *testing.T) {
	fake, client := codectest.Registry(t)
	money := registry.Schema{Name: "shop/money.proto", Text: "message Money {}"}
	codectest.Encode(t, registry.NewCodec(client.Subject("orders-value"), registry.Format[string]{
		Type: sr.TypeProtobuf, Schema: registry.Schema{Text: "message Order {}", Imports: []registry.Schema{money}}, Append: codec.String.Append,
	}), "")
	order, _ := fake.GetSchema("orders-value", 1)
	imported, _ := fake.GetSchema(money.Name, 1)
	if len(order.References) != 1 || order.References[0] != (sr.SchemaReference{Name: money.Name, Subject: money.Name, Version: 1}) || imported.Schema.Schema != money.Text {
		t.Fatalf("registered %+v and %+v", order, imported)
	}
}

func BenchmarkJSON(b *testing.B) {
	_, client := codectest.Registry(b)
	codectest.Benchmark(b, registry.JSON[codectest.Field](client.Subject("fields-value"), "{}"), codectest.Sample)
}

func BenchmarkPlainJSON(b *testing.B) {
	codectest.Benchmark(b, codec.JSON[codectest.Field](), codectest.Sample)
}

func BenchmarkPlainBinary(b *testing.B) {
	codectest.Benchmark(b, codec.Binary[codectest.Field](), codectest.Sample)
}
