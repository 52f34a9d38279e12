// Package registry has the codecs' side of a schema registry that speaks Confluent's API and wire
// format. [JSON] is here; packages codec/avro and codec/protobuf have the other formats.
//
// Each schema is fetched or registered once, when a record first needs it. What goes wrong is one
// of three things:
//
//   - An outage ([codec.ErrUnavailable]): no connection, no answer, or status 408, 429 or 5xx.
//     Records wait. A codec waits half a second at most, and the request carries on without it.
//   - A bad record, which becomes a dead letter: a wrong header, an id that the registry does not
//     know, or a schema or payload that the codec cannot read.
//   - A wrong setting ([codec.ErrMisconfigured]), which stops the service: refused credentials, an
//     untrusted certificate, a wrong path, or a schema that the subject does not accept.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/millrace-go/millrace/codec"
)

// A Client is the way to one registry. It is safe for concurrent use, and needs no closing.
type Client struct {
	api *sr.Client
	err error
}

// New returns a client of the registry at urls: one, or several with commas between, which are
// tried in turn. Options give credentials and TLS settings: [sr.BasicAuth], [sr.BearerToken],
// [sr.DialTLSConfig]. A URL may hold a user and password instead.
//
// It makes no request. A mistake is reported when a topology that uses the client is built.
func New(urls string, options ...sr.ClientOpt) *Client {
	var addresses []string
	var own []sr.ClientOpt
	for text := range strings.SplitSeq(urls, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		// An unescaped password can spill into any later part, so no part is quoted.
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "@") {
			return &Client{err: errors.New("the schema registry's URL is missing or malformed; want http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH], with USER and PASSWORD percent-encoded")}
		}
		if u.User != nil {
			password, _ := u.User.Password()
			own, u.User = append(own, sr.BasicAuth(u.User.Username(), password)), nil
		}
		addresses = append(addresses, u.String())
	}
	api, err := sr.NewClient(append(append(own, sr.URLs(addresses...)), options...)...)
	return &Client{api, err}
}

// A Subject is where a codec registers the schema that it writes. Reading goes by the id in each
// record, whatever the subject.
type Subject struct {
	client     *Client
	name       string
	lookupOnly bool
}

// Subject returns the subject called name. By convention that is the topic's name with "-value"
// or "-key" after it. It takes no namespace.
func (c *Client) Subject(name string) Subject { return Subject{client: c, name: name} }

// LookupOnly has a codec find its schema in the subject, and never add it: for registries where
// only a deployment pipeline may register.
func (s Subject) LookupOnly() Subject {
	s.lookupOnly = true
	return s
}

func (s Subject) check() error {
	if s.client == nil || s.name == "" {
		return errors.New(`the subject lacks a registry or a name; want one such as registry.New(url).Subject("orders-value")`)
	}
	return s.client.err
}

// place has schema and its imports in the registry, and returns its id and version.
func (s Subject) place(ctx context.Context, kind sr.SchemaType, schema Schema) (sr.SubjectSchema, error) {
	request := sr.Schema{Schema: schema.Text, Type: kind}
	for _, imported := range schema.Imports {
		placed, err := Subject{s.client, imported.Name, s.lookupOnly}.place(ctx, kind, imported)
		if err != nil {
			return placed, err
		}
		request.References = append(request.References, sr.SchemaReference{Name: imported.Name, Subject: imported.Name, Version: placed.Version})
	}
	// Looking first needs only the right to read, and works while the registry is read-only.
	placed, err := s.client.api.LookupSchema(ctx, s.name, request)
	if hasCode(err, sr.ErrSubjectNotFound) || hasCode(err, sr.ErrSchemaNotFound) {
		if s.lookupOnly {
			return placed, misconfigured("subject %q lacks this schema; register it, or leave out LookupOnly", s.name)
		}
		if _, err = s.client.api.RegisterSchema(ctx, s.name, request, -1, -1); err == nil {
			placed, err = s.client.api.LookupSchema(ctx, s.name, request)
			if hasCode(err, sr.ErrSubjectNotFound) || hasCode(err, sr.ErrSchemaNotFound) {
				return placed, unavailable("subject %q does not show its new schema yet", s.name)
			}
		}
	}
	if err != nil {
		return placed, classify(fmt.Sprintf("subject %q", s.name), err)
	}
	if placed.ID <= 0 {
		return placed, misconfigured("the answer for subject %q has no id; check the URL", s.name)
	}
	return placed, nil
}

func (c *Client) schemaByID(ctx context.Context, id int) (sr.Schema, error) {
	schema, err := c.api.SchemaByID(ctx, id)
	switch {
	case hasCode(err, sr.ErrSchemaNotFound):
		return schema, fmt.Errorf("the registry has no schema %d; the record is corrupt, or was written with another registry", id)
	case err != nil:
		return schema, classify(fmt.Sprint("schema ", id), err)
	case schema.Schema == "":
		return schema, misconfigured("the answer for schema %d has no schema; check the URL", id)
	}
	return schema, nil
}

// appendImports adds the texts that schema refers to, each once and after those that it needs.
func (c *Client) appendImports(ctx context.Context, texts []string, schema sr.Schema, seen map[sr.SubjectVersion]bool) ([]string, error) {
	for _, reference := range schema.References {
		version := sr.SubjectVersion{Subject: reference.Subject, Version: reference.Version}
		if seen[version] {
			continue
		}
		seen[version] = true
		imported, err := c.api.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), version.Subject, version.Version)
		if err != nil {
			return nil, classify(fmt.Sprintf("version %d of subject %q", version.Version, version.Subject), err)
		}
		if texts, err = c.appendImports(ctx, texts, imported.Schema, seen); err != nil {
			return nil, err
		}
		texts = append(texts, imported.Schema.Schema)
	}
	return texts, nil
}

func hasCode(err error, code *sr.Error) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && answer.ErrorCode == code.Code
}

// classify tells an outage from a wrong setting. It quotes an answer only where that is about a
// schema: a proxy's error page may repeat the request's credentials.
func classify(what string, err error) error {
	answer, answered := errors.AsType[*sr.ResponseError](err)
	if !answered {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
			return misconfigured("%s: %v; check the URL and the TLS settings", what, err)
		}
		return unavailable("%s: %v", what, err)
	}
	switch status := answer.StatusCode; {
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return unavailable("%s: status %d", what, status)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return misconfigured("%s: status %d; check the credentials and their rights", what, status)
	case status == http.StatusConflict, status == http.StatusUnprocessableEntity:
		return misconfigured("%s refuses the schema: %.500q; change the schema, or the subject's compatibility level or mode", what, answer.Message)
	default:
		return misconfigured("%s: status %d; check the URL", what, status)
	}
}

func unavailable(format string, args ...any) error {
	return fmt.Errorf("schema registry %w: %s", codec.ErrUnavailable, fmt.Sprintf(format, args...))
}

func misconfigured(format string, args ...any) error {
	return fmt.Errorf("schema registry %w: %s", codec.ErrMisconfigured, fmt.Sprintf(format, args...))
}
