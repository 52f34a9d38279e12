package bench;

import static bench.Json.cents;
import static bench.Json.integer;
import static bench.Json.nextField;
import static bench.Json.seconds;

import bench.Shop.Change;
import bench.Shop.Line;
import bench.Shop.Order;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Decodes Canal's flat JSON in one pass. */
public final class Canal {
  public static final String ORDERS = "ordermain", LINES = "orderdetail";

  /** Returns the changes to that table in a message. */
  public static List<Change> decode(String table, byte[] value) {
    return Json.read(value, in -> {
      List<Change> rows = new ArrayList<>(1), old = List.of();
      String actual = null, type = "";
      for (String field; (field = nextField(in)) != null; ) {
        switch (field) {
          case "data" -> rows = rows(table, in);
          case "old" -> old = rows(table, in);
          case "table" -> actual = in.getText();
          case "type" -> type = in.getText();
          default -> in.skipChildren();
        }
      }
      if (!table.equals(actual)) return List.of();
      int op = type.equals("UPDATE") ? Shop.UPDATE : type.equals("DELETE") ? Shop.DELETE : Shop.INSERT;
      for (Change row : rows) row.op = op;
      for (int i = 0; i < old.size(); i++) {
        if (old.get(i) instanceof Line before && before.orderId != Json.NULL) {
          before.op = Shop.DEPARTURE;
          before.id = ((Line) rows.get(i)).id;
          rows.add(before);
        }
      }
      return rows;
    });
  }

  private static List<Change> rows(String table, JsonParser in) throws IOException {
    if (in.hasToken(JsonToken.VALUE_NULL)) return List.of();
    List<Change> rows = new ArrayList<>(1);
    while (in.nextToken() == JsonToken.START_OBJECT) rows.add(table.equals(ORDERS) ? order(in) : line(in));
    return rows;
  }

  private static Order order(JsonParser in) throws IOException {
    Order order = new Order();
    for (String field; (field = nextField(in)) != null; ) {
      switch (field) {
        case "oid" -> order.orderId = integer(in);
        case "create_time" -> order.createTime = seconds(in);
        case "total_money" -> order.total = cents(in);
        case "status" -> order.status = integer(in);
        case "update_time" -> order.updateTime = seconds(in);
        case "province" -> order.province = in.getValueAsString();
        case "city" -> order.city = in.getValueAsString();
        default -> in.skipChildren();
      }
    }
    return order;
  }

  private static Line line(JsonParser in) throws IOException {
    Line line = new Line();
    for (String field; (field = nextField(in)) != null; ) {
      switch (field) {
        case "id" -> line.id = integer(in);
        case "order_id" -> line.orderId = integer(in);
        case "category_id" -> line.category = integer(in);
        case "sku" -> line.sku = integer(in);
        case "money" -> line.money = cents(in);
        case "amount" -> line.amount = integer(in);
        case "create_time" -> line.createTime = seconds(in);
        case "update_time" -> line.updateTime = seconds(in);
        default -> in.skipChildren();
      }
    }
    return line;
  }
}
