import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { afterTest } from "../support/cleanup.js";

/** What happens to a request: it never arrives, or it is carried out and its reply never does. */
export type Fault = "cut request" | "cut reply" | "silent request" | "silent reply";

export interface DatabaseProxy {
  url: string;
  /** Spoils the next request whose bytes hold `text`, after `skip` such requests. */
  spoil(text: string, fault: Fault, skip?: number): void;
  /** How many requests were spoiled. */
  spoiled: number;
  /** While true, each new connection is closed at once. */
  isDown: boolean;
  cutAll(): void;
  /** The connections that are open now pass nothing more, not even a goodbye. New ones work. */
  silenceAll(): void;
}

/** A loopback proxy to the tests' server, closed when the test ends. */
export async function startProxy(serverUrl: string): Promise<DatabaseProxy> {
  const target = new URL(serverUrl);
  const sockets = new Set<Socket>();
  let armed: { text: string; fault: Fault; skip: number } | undefined;

  const server = createServer({ noDelay: true }, (client) => {
    if (proxy.isDown) return void client.destroy();
    const upstream = connect({ host: target.hostname, port: Number(target.port || 5432), noDelay: true });
    let fault: Fault | undefined;
    for (const socket of [client, upstream]) {
      sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => {
        sockets.delete(socket);
        client.destroySoon();
        upstream.destroySoon();
      });
    }
    client.on("data", (bytes) => {
      if (armed && bytes.includes(armed.text) && armed.skip-- === 0) {
        [fault, armed] = [armed.fault, undefined];
        proxy.spoiled++;
      }
      if (fault === "cut request") client.destroy();
      else if (fault !== "silent request") upstream.write(bytes);
    });
    upstream.on("data", (bytes) => {
      if (fault === "cut reply") client.destroy();
      else if (!fault) client.write(bytes);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const proxy: DatabaseProxy = {
    url: Object.assign(new URL(serverUrl), { host: `127.0.0.1:${(server.address() as AddressInfo).port}` }).href,
    spoiled: 0,
    isDown: false,
    spoil(text, fault, skip = 0) {
      armed = { text, fault, skip };
    },
    silenceAll() {
      for (const socket of sockets) socket.pause();
    },
    cutAll() {
      for (const socket of sockets) socket.destroy();
    },
  };
  afterTest(() => {
    proxy.cutAll();
    server.close();
  });
  return proxy;
}
