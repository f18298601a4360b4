// Keeps 10 buffers of 77,777 bytes.
const kept = [];

function lose() {
  kept.push(Buffer.allocUnsafeSlow(77777));
}

function handleRequest() {
  lose();
}

for (let i = 0; i < 10; i++) handleRequest();
process.exit();
