// Keeps 10 buffers of 77,777 bytes.
const kept = [];

function lose() {
  kept.push(Buffer.allocUnsafeSlow(77777));
}

function handleRequest() {
  lose();
}

for (let i = 0; i < 10; i++) handleRequest();

// A worker makes V8 open one more log, in the directory of the moment.
const { Worker } = require("worker_threads");
require("fs").mkdirSync("below", { recursive: true });
process.chdir("below");
new Worker("1", { eval: true }).on("exit", () => process.exit());
