"""Random queries give the same answers on sharded tables as on a local copy."""

from differential.campaign import Campaign
from differential.compare import AGREED
from differential.writes import WriteCampaign

QUERIES = 3000
WRITES = 250


def test_random_queries(cluster):
    campaign = Campaign(cluster)
    campaign.run(seed=1, queries=QUERIES)
    print(campaign.summary())
    assert campaign.mismatches == 0
    assert campaign.verdicts[AGREED] > 0.97 * QUERIES
    assert campaign.pushed_share > 0.6


def test_random_writes(cluster):
    campaign = WriteCampaign(cluster)
    campaign.run(seed=1, queries=WRITES)
    print(campaign.summary())
    assert campaign.mismatches == 0
    assert campaign.verdicts[AGREED] > 0.7 * WRITES
