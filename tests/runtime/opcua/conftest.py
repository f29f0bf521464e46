import pytest
from runtime.opcua.controller import Controller


@pytest.fixture(scope="package")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="package")
async def controller(anyio_backend):
    controller = Controller()
    await controller.initialize()
    await controller.start()
    yield controller
    await controller.server.stop()
