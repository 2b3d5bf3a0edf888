// Node loads this first. It sends `fetch` through the proxy, in the versions that ignore NODE_USE_ENV_PROXY.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const [major, minor] = process.versions.node.split(".").map(Number);

function isDirect(host) {
  const names = (process.env.no_proxy || process.env.NO_PROXY || "").split(/[\s,]+/).filter(Boolean);
  const matches = (name) => name === "*" || `.${host}`.endsWith(`.${name.replace(/^\./, "")}`);
  return /^127(\.\d+){3}$/.test(host) || names.some(matches);
}

function tunnel(proxy, host, port) {
  const path = `${host.includes(":") ? `[${host}]` : host}:${port}`;
  return new Promise((resolve, reject) => {
    const options = { method: "CONNECT", path, headers: { host: path }, agent: false };
    const request = require("http").request(proxy, options).once("error", reject);
    request.once("connect", (response, socket) => {
      if (response.statusCode === 200) return resolve(socket);
      socket.destroy();
      reject(new Error(response.statusMessage));
    });
    request.end();
  });
}

async function connect({ hostname, port, protocol, servername }) {
  const { once } = require("events");
  const [host, isSecure] = [hostname.replace(/^\[|\]$/g, ""), protocol === "https:"];
  const variable = isSecure ? "https_proxy" : "http_proxy";
  const proxy = process.env[variable] || process.env[variable.toUpperCase()];
  port = Number(port) || (isSecure ? 443 : 80);
  const isTunnelled = proxy && !isDirect(host);
  const socket = isTunnelled ? await tunnel(proxy, host, port) : require("net").connect({ host, port });
  if (!isTunnelled) await once(socket, "connect");
  socket.setNoDelay(true);
  if (!isSecure) return socket;
  const secure = require("tls").connect({ socket, host, servername: servername || undefined });
  await once(secure, "secureConnect");
  return secure;
}

// Node loads its HTTP client at the first use, and so does this: most programs never need it.
if (major >= 18 && globalThis.fetch && (major < 22 || major === 23 || (major === 22 && minor < 21))) {
  const original = globalThis.fetch;
  let isReady = false;
  globalThis.fetch = function fetch(...given) {
    if (!isReady) {
      isReady = true;
      new Headers();
      // A program that has set a dispatcher of another kind, such as a mock, keeps it.
      const Agent = (globalThis[DISPATCHER] || {}).constructor;
      if (Agent.name === "Agent") {
        const connector = (target, done) => connect(target).then((socket) => done(null, socket), done);
        globalThis[DISPATCHER] = new Agent({ connect: connector });
      }
    }
    return original(...given);
  };
}
