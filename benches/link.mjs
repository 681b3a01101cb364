// A simulation of S3's distance: a loopback relay that adds 20 ms to a round trip and caps each
// connection at 85 MB/s. Prints its port.

import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const ONE_WAY_MS = 10;
const BYTES_PER_MS = 85_000;
const target = new URL(process.argv[2]);

function relay(from, to) {
  let [sentBy, delivered] = [0, Promise.resolve()];
  from.on("data", (chunk) => {
    sentBy = Math.max(sentBy, performance.now()) + chunk.length / BYTES_PER_MS;
    const due = sentBy + ONE_WAY_MS;
    delivered = delivered.then(async () => {
      while (performance.now() < due) await sleep(due - performance.now());
      to.write(chunk);
    });
  });
  from.on("close", () => delivered.then(() => to.end()));
  from.on("error", () => to.destroy());
}

const server = createServer({ noDelay: true }, (client) => {
  const upstream = connect({
    host: "127.0.0.1",
    port: Number(target.port),
    noDelay: true,
  });
  relay(client, upstream);
  relay(upstream, client);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
