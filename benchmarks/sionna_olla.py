"""Sionna's outer-loop link adaptation, as the peer of a link adapter's step."""

from itertools import cycle

import numpy as np

from sksurvurc.datasets import make_sinr_db

from .peers import import_peer


def create_olla_step(link_count, target_error=1e-3):
    """Return a function that takes one slot's reports and ACKs of all links, and selects MCSs."""
    torch = import_peer("torch")
    system = import_peer("sionna.sys")
    olla = system.OuterLoopLinkAdaptation(
        system.PHYAbstraction(), num_ut=link_count, bler_target=target_error
    )
    sinr_db = make_sinr_db(64 * link_count, "factory", random_state=0).reshape(link_count, 64)
    reports = cycle(torch.tensor(np.ascontiguousarray(10 ** (sinr_db.T / 10)), dtype=torch.float32))
    # Sionna is given the size of the grant, here 12 PRBs of 36 resource elements.
    elements = torch.full([link_count], 12 * 36)
    acks = torch.ones(link_count, dtype=torch.int32)
    # Its block error tables for the downlink include MCS table 3.
    return lambda: olla(elements, acks, next(reports), mcs_table_index=3, mcs_category=1)


class SionnaOLLA:
    params = ([1, 1000],)
    param_names = ("links",)

    def setup(self, link_count):
        self.step = create_olla_step(link_count)

    def time_step(self, link_count):
        self.step()
