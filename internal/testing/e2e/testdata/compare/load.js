// Generated code, worker threads, signals and children. It prints what they worked out.
const { Worker, isMainThread, parentPort } = require("worker_threads");
const { createHash } = require("crypto");
const { execFileSync } = require("child_process");
const zlib = require("zlib");

function digest() {
  const hash = createHash("sha1");
  for (let i = 0; i < 20000; i++) hash.update(zlib.deflateSync(Buffer.alloc(100 + (i % 5000), i)));
  return hash.digest("hex");
}

async function main() {
  const workers = [1, 2].map(() => new Promise((done) => new Worker(__filename).on("message", done)));
  const keepAlive = setInterval(() => {}, 1000);
  for (let i = 0; i < 100; i++) {
    await new Promise((done) => {
      process.once("SIGUSR2", done);
      execFileSync("kill", ["-USR2", String(process.pid)]);
    });
  }
  console.log(digest(), await Promise.all(workers));
  clearInterval(keepAlive);
  process.exitCode = 3;
}

if (isMainThread) main();
else parentPort.postMessage(digest());
