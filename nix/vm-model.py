"""A model for the VM test: it runs the user's last line in the shell, and answers with the output."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        content = last["content"]
        text = content if isinstance(content, str) else "".join(block["text"] for block in content)
        choice: dict[str, object]
        if last["role"] == "tool":
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": "stop"}
        else:
            function = {"name": "bash", "arguments": json.dumps({"command": text.splitlines()[-1]})}
            call = {"index": 0, "id": "call", "type": "function", "function": function}
            choice = {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8080), Model).serve_forever()
