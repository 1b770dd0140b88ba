"""moto's server, taking DynamoDB requests one at a time. The real service is atomic; moto's threads share tables unlocked."""

import threading

from moto import server

lock = threading.Lock()
dispatch = server.DomainDispatcherApplication.__call__


def dispatch_in_turn(application, environ, start_response):
    if not environ.get("HTTP_X_AMZ_TARGET", "").startswith("DynamoDB_"):
        return dispatch(application, environ, start_response)
    with lock:
        return dispatch(application, environ, start_response)


server.DomainDispatcherApplication.__call__ = dispatch_in_turn
server.main()
