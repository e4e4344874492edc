"""A small FastAPI app, whose spec is whatever FastAPI makes of it."""

import contextlib
import datetime
import enum
import socket
import threading
from typing import Annotated, Literal

import uvicorn
from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, UploadFile
from pydantic import BaseModel, Field

from .server import wait_for


class Size(str, enum.Enum):
    small = "small"
    large = "large"


class Item(BaseModel):
    name: str = Field(min_length=1)
    price: float = Field(gt=0)
    size: Size = Size.small
    sold_on: datetime.date | None = None


class ItemChange(BaseModel):
    name: str | None = None
    size: Size = Size.small


class Category(BaseModel):
    name: str
    children: list["Category"] = []


class Card(BaseModel):
    kind: Literal["card"]
    number: str


class Cash(BaseModel):
    kind: Literal["cash"]


def shop():
    app, items = FastAPI(), {}

    @app.put("/items/{id}", operation_id="put_item", tags=["items"])
    def put_item(id: int, item: Item) -> Item:
        """Stores an item under its id."""
        items[id] = item
        return item

    @app.patch("/items/{id}", operation_id="change_item")
    def change_item(id: int, change: ItemChange) -> Item:
        items[id] = items[id].model_copy(update=change.model_dump(exclude_unset=True))
        return items[id]

    @app.get("/items/{id}")
    def read_item(id: int) -> Item:
        if id not in items:
            raise HTTPException(404, f"There is no item {id}.")
        return items[id]

    @app.delete("/items/{id}", operation_id="delete_item", status_code=204)
    def delete_item(id: int) -> None:
        del items[id]

    @app.get("/search/{shelf}", operation_id="search")
    def search(
        shelf: str,
        x_token: Annotated[str, Header()],
        tag: Annotated[list[str] | None, Query()] = None,
        in_stock: bool = False,
        accept_language: Annotated[str | None, Header()] = None,
        basket: Annotated[str | None, Cookie()] = None,
    ) -> list[object]:
        return [shelf, x_token == "t0ken", tag, in_stock, accept_language, basket]

    @app.post("/categories", operation_id="measure_depth")
    def measure_depth(category: Category) -> int:
        return 1 + max(map(measure_depth, category.children), default=0)

    @app.post("/payments", operation_id="pay")
    def pay(method: Annotated[Card | Cash, Field(discriminator="kind")]) -> str:
        return type(method).__name__

    @app.post("/subscriptions", operation_id="subscribe")
    def subscribe(email: Annotated[str, Form()], topics: Annotated[list[str], Form()]) -> list[object]:
        return [email, topics]

    @app.post("/photos", operation_id="upload_photo")
    def upload_photo(photo: UploadFile) -> int | None:
        return photo.size

    return app


@contextlib.contextmanager
def serving(app, port=0):
    """Serves an ASGI app on loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join(30)
