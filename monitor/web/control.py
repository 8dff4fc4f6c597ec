"""`POST /-/reload`."""

from aiohttp import web

from bsimon.monitor.errors import UserError
from bsimon.monitor.web.common import DAEMON, answer, refuse


async def reload(request: web.Request) -> web.Response:
    try:
        return answer({"changes": await request.app[DAEMON].reload()})
    except UserError as error:
        return refuse(500, str(error))
