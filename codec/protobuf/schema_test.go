package protobuf

import (
	"slices"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
)

func TestASchemaHasItsOwnImportsAndCountsNoMapEntries(t *testing.T) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{
			"shop/money.proto": `syntax = "proto3"; message Money { int64 cents = 1; }`,
			"shop/order.proto": `syntax = "proto3"; import "shop/money.proto"; import "google/protobuf/timestamp.proto";
				message Order { map<string, Money> prices = 1; google.protobuf.Timestamp at = 2; message Line {} }`,
		}),
	})}
	files, err := compiler.Compile(t.Context(), "shop/order.proto")
	if err != nil {
		t.Fatal(err)
	}
	schema, err := schemaOf(files[0])
	if err != nil || len(schema.Imports) != 1 || schema.Imports[0].Name != "shop/money.proto" || !strings.Contains(schema.Imports[0].Text, "int64 cents = 1;") {
		t.Errorf("got %+v, %v; want one import, with its text", schema, err)
	}
	if _, path := locate(files[0].Messages().Get(0).Messages().ByName("Line")); !slices.Equal(path, []int{0, 0}) {
		t.Errorf("Line is at %v; want [0 0]", path)
	}
}
