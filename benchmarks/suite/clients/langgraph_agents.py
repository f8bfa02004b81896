"""LangGraph: a graph of one node, with its SQLite checkpointer."""

import itertools
from typing import Any

import aiosqlite
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from suite.case import Job, Operation
from suite.clients.langchain_models import model_for
from suite.inputs import PROMPT


async def _invoked(graph: Any, config: dict[str, Any]) -> str:
    return (await graph.ainvoke({"messages": [PROMPT]}, config))["messages"][-1].content


def conversation(job: Job) -> Operation:
    connection = aiosqlite.connect(job.folder() / "chats.db")
    job.cleanup.push_async_callback(connection.close)
    checkpointer = AsyncSqliteSaver(connection)
    model, ids = model_for(job), map(str, itertools.count())

    async def answer(state: MessagesState) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(checkpointer)

    async def operation() -> list[str]:
        config = {"configurable": {"thread_id": next(ids)}}
        return [await _invoked(graph, config) for _ in range(job.case.items)]

    return operation
