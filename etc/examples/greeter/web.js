// Answers GET /NAME with a greeting, which it asks jobs.py for.
const http = require("http");
const net = require("net");

const server = http.createServer((request, response) => {
  console.log(request.method, request.url);
  const jobs = net.connect("jobs.sock");
  jobs.on("error", () => response.writeHead(503).end("jobs is down\n"));
  jobs.end(request.url.slice(1) + "\n");
  jobs.pipe(response);
});

server.listen(process.env.PORT, "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${process.env.PORT}`);
});
