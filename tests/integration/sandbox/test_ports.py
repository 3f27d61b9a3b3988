import socket

from trimtab.sandbox.process import LOOPBACK, free_ports


def test_a_port_whose_server_has_not_started_is_given_to_nobody_else():
    ports = free_ports(50)
    for _ in range(5000):
        with socket.create_server((LOOPBACK, 0)) as other:
            assert other.getsockname()[1] not in ports
    with socket.create_server((LOOPBACK, ports[0])):
        socket.create_connection((LOOPBACK, ports[0])).close()
