"""The peer of `service`: FastAPI as it comes, computing nothing."""

import os

import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    losses: list[float]


@app.post("/bare")
async def bare() -> Response:
    return Response(app.state.reply, media_type="application/json")


@app.post("/floats")
async def floats(body: Body) -> dict[str, int]:
    return {"size": len(body.losses)}


@app.post("/reply")
async def set_reply(request: Request) -> None:
    app.state.reply = await request.body()


if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ["NORMTRACE_PORT"]), access_log=False, log_level="warning")
