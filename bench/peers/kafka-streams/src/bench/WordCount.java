package bench;

import java.util.List;

/** Counts words in each input partition first, so that only counts and late words are shuffled. */
final class WordCount extends Receiver {
  static void declare(Pipeline pipeline) throws Exception {
    Pipeline.Shuffle counts = new Pipeline.Shuffle("counts");
    pipeline.read("words", () -> new Reader() {
      private Store partials;

      @Override
      void open() {
        partials = store("partials");
      }

      @Override
      void read(byte[] value) {
        Tally word = Words.decode(value);
        byte[] key = bytes(word.key());
        if (observe(word.time())) send(counts, key, true, Tally.CODEC, word);
        else partials.add(Store.key(Windows.endOf(word.time()), key), word);
      }

      @Override
      void closeWindows(long after, long upTo) {
        sendAll(counts, partials.takeWindows(after, upTo));
      }
    }, List.of("partials"), counts);
    pipeline.receive(counts, WordCount::new, List.of("windows", "growth", "totals"));
  }

  private Store windows, growth, totals;

  @Override
  void open() {
    windows = store("windows");
    growth = store("growth");
    totals = store("totals");
  }

  @Override
  void receive(byte[] word, boolean late, Buf value) {
    Tally count = Tally.CODEC.read(value);
    if (late) {
      emit(Words.late(json, count));
      growth.add(word, count);
    } else {
      windows.add(Store.key(Windows.endOf(count.time()), word), count);
    }
  }

  @Override
  void closeWindows(long after, long upTo) {
    for (Buf encoded : windows.takeWindows(after, upTo)) {
      Tally count = Tally.CODEC.read(encoded);
      emit(Words.window(json, count));
      growth.add(bytes(count.key()), count);
    }
  }

  @Override
  void flush() {
    for (Buf encoded : growth.takeAll()) {
      Tally added = Tally.CODEC.read(encoded);
      emit(Words.total(json, totals.add(bytes(added.key()), added), added.sum()));
    }
  }
}
