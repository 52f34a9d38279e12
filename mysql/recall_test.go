package mysql_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-go/millrace/cdc"
	"github.com/millrace-go/millrace/internal/testenv"
	"github.com/millrace-go/millrace/mysql"
)

func TestCheckIsRecalledOnlyInAnOutageAndForTheSameSettings(t *testing.T) {
	type row struct {
		ID cdc.ID `cdc:"id,key"`
	}
	dsn, admin := testenv.MySQL(t)
	dsn, proxy := testenv.ProxyMySQL(t, dsn)
	db, err := mysql.Open(dsn)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	if _, err := admin.Exec("CREATE TABLE things (id BIGINT UNSIGNED PRIMARY KEY)"); err != nil {
		t.Fatal(err)
	}
	dir, things := t.TempDir(), cdc.Table[row]{Name: "things"}
	checked, err := mysql.CheckOrRecall(t.Context(), db, things, dir)
	if err != nil || !slices.Equal(checked.Unsigned, []string{"id"}) {
		t.Fatalf("got %+v, %v", checked, err)
	}

	proxy.Cut()
	if recalled, err := mysql.CheckOrRecall(t.Context(), db, things, dir); err != nil || !reflect.DeepEqual(recalled, checked) {
		t.Errorf("recalled %+v, %v; want %+v", recalled, err, checked)
	}
	for name, c := range map[string]struct {
		table cdc.Table[row]
		dir   string
	}{
		"another table":     {cdc.Table[row]{Name: "others"}, dir},
		"another column":    {cdc.Table[row]{Name: "things", Columns: map[string]string{"id": "pk"}}, dir},
		"another directory": {things, t.TempDir()},
		"no directory":      {things, ""},
	} {
		if _, err := mysql.CheckOrRecall(t.Context(), db, c.table, c.dir); !mysql.IsOutage(err) {
			t.Errorf("%s gave %v; want the outage", name, err)
		}
	}

	elsewhere := open(t, dsn+"_other")
	if _, err := mysql.CheckOrRecall(t.Context(), elsewhere, things, dir); !mysql.IsOutage(err) {
		t.Errorf("another database gave %v; want the outage", err)
	}

	proxy.Restore()
	if _, err := admin.Exec("DROP TABLE things"); err != nil {
		t.Fatal(err)
	}
	if _, err := mysql.CheckOrRecall(t.Context(), db, things, dir); err == nil {
		t.Error("a table that the server no longer has was recalled")
	}
}
