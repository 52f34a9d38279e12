package bench;

import static bench.Json.NULL;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** orderjoin's rows, join and outputs. Money is in cents, and a row's times are in seconds. */
public final class Shop {
  public static final int INSERT = 0, UPDATE = 1, DELETE = 2;
  /** The extra delete that takes a moved line out of its old order's revenue. It is not joined. */
  public static final int DEPARTURE = 3;

  private static final String[] OPS = {"insert", "update", "delete"};

  public abstract static sealed class Change permits Order, Line {
    public int op;
    public long orderId = NULL, createTime = NULL, updateTime = NULL;

    /** A row with no time is late. */
    public long eventTime() {
      return createTime == NULL ? -Windows.SIZE : createTime * 1000;
    }
  }

  public static final class Order extends Change {
    long total = NULL, status = NULL;
    String province, city;
  }

  public static final class Line extends Change {
    long id = NULL, category = NULL, sku = NULL, money = NULL, amount = NULL;
  }

  public static final Codec<Change> CODEC = new Codec<>() {
    public void write(Buf out, Change change) {
      out.put(change instanceof Order ? ~change.op : change.op).put(change.orderId);
      out.put(change.createTime).put(change.updateTime - change.createTime);
      if (change instanceof Order o) out.put(o.total).put(o.status).put(o.province).put(o.city);
      else if (change instanceof Line l) out.put(l.id).put(l.category).put(l.sku).put(l.money).put(l.amount);
    }

    public Change read(Buf in) {
      int op = (int) in.get();
      Change change = op < 0 ? new Order() : new Line();
      change.op = op < 0 ? ~op : op;
      change.orderId = in.get();
      change.createTime = in.get();
      change.updateTime = change.createTime + in.get();
      if (change instanceof Order o) {
        o.total = in.get();
        o.status = in.get();
        o.province = in.getString();
        o.city = in.getString();
      } else if (change instanceof Line l) {
        l.id = in.get();
        l.category = in.get();
        l.sku = in.get();
        l.money = in.get();
        l.amount = in.get();
      }
      return change;
    }
  };

  /** A line that waits for a lookup. */
  public record Missed(Line line, boolean late) {}

  /** Joins one order's changes in one window: each line to the newest version of the order. */
  public static void join(Iterable<Change> changes, Json json, Consumer<Output> joined, Consumer<Line> unmatched) {
    Order newest = null;
    List<Line> lines = new ArrayList<>();
    for (Change change : changes) {
      if (change instanceof Order order) newest = order.op == DELETE ? null : order;
      else lines.add((Line) change);
    }
    for (Line line : lines) {
      if (newest == null) unmatched.accept(line);
      else joined.accept(joined(json, line, newest, "window", false));
    }
  }

  public static Output resolved(Json json, Missed missed, Order found) {
    return joined(json, missed.line, found, found == null ? "missing" : "lookup", missed.late);
  }

  private static Output joined(Json json, Line line, Order order, String source, boolean late) {
    return json.output("orderjoin.joined", key(line.orderId), out -> {
      out.writeStringField("op", OPS[line.op]);
      out.writeStringField("source", source);
      out.writeBooleanField("late", late);
      detail(json, line).to(out);
      if (order == null) {
        out.writeNullField("order");
        return;
      }
      out.writeObjectFieldStart("order");
      json.writeInteger("oid", order.orderId);
      json.writeSeconds("create_time", order.createTime);
      json.writeCents("total_money", order.total);
      json.writeInteger("status", order.status);
      json.writeSeconds("update_time", order.updateTime);
      out.writeStringField("province", order.province);
      out.writeStringField("city", order.city);
      out.writeEndObject();
    });
  }

  public static Output late(Json json, Missed missed) {
    return json.output("orderjoin.late", key(missed.line.orderId), out -> {
      out.writeStringField("op", OPS[missed.line.op]);
      out.writeStringField("reason", missed.late ? "late" : "unmatched");
      detail(json, missed.line).to(out);
    }).missed(Windows.endOf(missed.line.eventTime()));
  }

  private static Json.Writing detail(Json json, Line line) {
    return out -> {
      out.writeObjectFieldStart("detail");
      json.writeInteger("id", line.id);
      json.writeInteger("order_id", line.orderId);
      json.writeInteger("category_id", line.category);
      json.writeInteger("sku", line.sku);
      json.writeCents("money", line.money);
      json.writeInteger("amount", line.amount);
      json.writeSeconds("create_time", line.createTime);
      json.writeSeconds("update_time", line.updateTime);
      out.writeEndObject();
    };
  }

  public static Output revenue(Json json, Tally total, long added) {
    return json.output("orderjoin.revenue", total.key(), out -> {
      out.writeFieldName("category_id");
      out.writeRawValue(total.key());
      json.writeCents("revenue", total.sum());
    });
  }

  static String key(long id) {
    return id == NULL ? "null" : Long.toString(id);
  }
}
