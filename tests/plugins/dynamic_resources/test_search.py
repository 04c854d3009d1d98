"""The pruned search against one that tries everything, and the steps that it takes on impossible requests."""

from itertools import count as counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayplan.api.devices import DeviceAttribute, DeviceClass, ResourceClaim
from bayplan.api.kinds import from_dict
from bayplan.plugins.dynamic_resources.budget import Budget, OutOfStepsError
from bayplan.plugins.dynamic_resources.demand import Demand
from bayplan.plugins.dynamic_resources.offer import Offer
from bayplan.plugins.dynamic_resources.search import ConstraintError, DeviceError, SearchError, search
from tests.support.devices import claim, first_available, request, same, wish


def demand_of(*claims):
    return Demand([from_dict(ResourceClaim, each).spec.devices for each in claims], {"gpu": DeviceClass()})


def offer_of(demand, values, *, matches=None, errors=None, free=-1):
    """Every constraint sees these values, one for each device. By default every device matches and is free."""
    everything, alternatives = 2 ** len(values) - 1, len(demand.alternatives)
    attributes = tuple(None if value is None else DeviceAttribute(value) for value in values)
    return Offer(
        len(values),
        tuple(matches or [everything] * alternatives),
        tuple(errors or [0] * alternatives),
        (attributes,) * len(demand.matched_attributes),
        everything,
        everything & free,
    )


def try_everything(demand, offer):
    def members(devices):
        return [position for position in range(offer.size) if devices >> position & 1]

    def is_available(alternative, position, picks):
        holders = [other for other, taken in picks if taken == position]
        if alternative.admin_access:
            return all(other.claim != alternative.claim for other in holders)
        return position in members(offer.free) and not holders

    def keeps_constraints(picks):
        bound = [{values[at] for each, at in picks if c in each.constraints} for c, values in enumerate(offer.values)]
        return all(len(values) <= 1 and None not in values for values in bound)

    def extensions(alternative, picks, done):
        matching = members(offer.matches[alternative.number])
        if done == (alternative.count or len(matching)):
            yield from [picks] if done else []
            return
        for position in range(offer.size) if alternative.count else [matching[done]]:
            longer = [*picks, (alternative, position)]
            if not is_available(alternative, position, picks):
                continue
            if position in members(offer.errors[alternative.number]):
                raise DeviceError(alternative, position)
            if position in matching and keeps_constraints(longer):
                yield from extensions(alternative, longer, done + 1)
            elif not alternative.count:
                raise ConstraintError(alternative, position)

    def solutions(requests, picks):
        if not requests:
            yield picks
        for alternative in requests[0] if requests else ():
            for longer in extensions(alternative, picks, 0):
                yield from solutions(requests[1:], longer)

    for each in demand.alternatives:
        if not each.count and offer.errors[each.number]:
            raise DeviceError(each, members(offer.errors[each.number])[0])
    return next(solutions(demand.requests, []), None)


def outcome(find, *arguments):
    try:
        return find(*arguments)
    except SearchError as error:
        return type(error), vars(error)


def random_problem(random):
    names = (f"r{number}" for number in counter())

    def amount():
        return random.choice([1, 1, 1, 2, 2, 3, "All"])

    def random_request():
        if random.random() < 0.3:
            return first_available(next(names), x=wish(amount()), y=wish(amount()))
        return request(amount(), name=next(names), adminAccess=random.random() < 0.15)

    def random_claim():
        requests = [random_request() for _ in range(random.randint(1, 2))]
        bound = [[each["name"] for each in requests if random.random() < 0.5] for _ in range(random.randint(0, 2))]
        return claim("c", *requests, constraints=[same("numa", *each) for each in bound])

    def devices(share):
        return sum((random.random() < share) << position for position in range(size))

    size = random.randint(1, 6)
    demand = demand_of(*(random_claim() for _ in range(random.randint(1, 2))))
    matches = [devices(random.choice([0.5, 0.8, 1])) for _ in demand.alternatives]
    errors = [devices(random.choice([0, 0, 0.5])) & ~each for each in matches]
    values = random.choices([0, 1, None], [6, 3, 1], k=size)
    return demand, offer_of(demand, values, matches=matches, errors=errors, free=devices(0.9))


@settings(max_examples=20)
@given(st.randoms(use_true_random=True))
def test_pruning_changes_neither_the_solution_nor_the_error(random):
    for _ in range(50):
        demand, offer = random_problem(random)
        assert outcome(search, demand, offer, Budget.unlimited()) == outcome(try_everything, demand, offer)


def singles(number):
    return [request(name=f"r{i}") for i in range(number)]


@pytest.mark.parametrize(
    ("wanted", "values"),
    [
        pytest.param([claim("c", request(9))], [0] * 8, id="9 of 8"),
        pytest.param([claim("c", *singles(17))], [0] * 16, id="17 requests for 16"),
        pytest.param([claim("c", request(8))] * 9, [0] * 64, id="9 claims of 8 for 64"),
        pytest.param([claim("c", request(17), constraints=[same("numa")])], [0, 1] * 16, id="17 alike of 2 x 16"),
        pytest.param([claim("c", *singles(17), constraints=[same("numa")])], [0, 1] * 16, id="17 singles alike"),
        pytest.param([claim("c", request(3), constraints=[same("numa")])] * 5, [0, 1, 2, 3] * 5, id="5 trios of 4 x 5"),
        pytest.param([claim("c", request(2), constraints=[same("root")])], range(128), id="2 alike of 128 unlike"),
    ],
)
def test_an_ordinary_impossible_request_gets_a_quick_no(wanted, values):
    demand = demand_of(*wanted)
    assert search(demand, offer_of(demand, values), Budget(2000)) is None


def test_a_hard_request_runs_out_of_steps():
    demand = demand_of(*[claim("c", request(2), constraints=[same("numa")])] * 21)
    with pytest.raises(OutOfStepsError):
        search(demand, offer_of(demand, list(range(20)) * 3), Budget(2000))
