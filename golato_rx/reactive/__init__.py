"""Where asyncio and threads meet reactivex. Knows nothing of models."""
