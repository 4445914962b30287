"""An agent on the official MCP client."""

import asyncio
import json

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

LONGEST_RESULT = 20_000


class Agent:
    def __init__(self, project, by="proposer", mode="auto"):
        self.url = f"{project.url}/v1/projects/{project.id}/mcp"
        self.headers = {"Authorization": f"Bearer {project.keys[by]}"}
        self.mode = mode
        self.auth = None

    def ask(self, question):
        async def session():
            async with (
                httpx2.AsyncClient(headers=self.headers, auth=self.auth, timeout=60, trust_env=False) as http,
                Client(streamable_http_client(self.url, http_client=http), mode=self.mode) as client,
            ):
                try:
                    return await question(client)
                except MCPError as error:
                    return error

        return asyncio.run(session())

    def tools(self):
        return self.ask(lambda client: client.list_tools()).tools

    def call(self, tool, refused=None, **arguments):
        result = self.ask(lambda client: client.call_tool(tool, arguments))
        assert len(result.content[0].text) <= LONGEST_RESULT
        answer = json.loads(result.content[0].text)
        assert (result.is_error, answer.get("code")) == (bool(refused), refused), answer
        return answer
