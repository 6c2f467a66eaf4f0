"""A DeviceClass whose devices differ on one node, as MIG slices do, cannot be split by a node selector.

Each sort of device then needs a narrower class of its own, which a profile can name.
"""

import json
import re
from collections.abc import Container, Iterator
from contextlib import suppress

from hwprofiles.engine.hardware.accelerators import is_placeholder
from hwprofiles.engine.hardware.device_selectors import SelectorError, selected
from hwprofiles.engine.hardware.resource_slices import MODEL_ATTRIBUTES, PARTITION_ATTRIBUTES, Offer
from hwprofiles.engine.hardware.sharing import partition_in
from hwprofiles.model.dra import DeviceClass, class_in, class_resource
from hwprofiles.model.objects import Json
from hwprofiles.model.snapshot import Snapshot
from hwprofiles.model.syntax import LONGEST_LABEL

OffersByResource = dict[str, list[Offer]]
_Sort = tuple[str, tuple[tuple[str, str], ...]]
"""A class's resource name, and the attributes that name a device's model and size."""


class ClassSplit:
    """`offers` are the DRA accelerators by node and resource, each under its driver's own class."""

    def __init__(self, offers: dict[str, OffersByResource], snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._narrow: dict[_Sort, str] = {}
        self._samples: dict[_Sort, Offer] = {}
        for by_resource in offers.values():
            for resource, devices in by_resource.items():
                sorts = _by_sort(resource, devices)
                for sort, alike in sorts.items() if len(sorts) > 1 else ():
                    if sort not in self._samples:
                        self._samples[sort] = alike[0]
                        self._narrow[sort] = self._class_of_only(alike, devices)

    def split(self, offers: OffersByResource) -> tuple[OffersByResource, OffersByResource]:
        """A node's devices under classes that give only one sort, and the devices for which there is no such class."""
        usable: OffersByResource = {}
        mixed: OffersByResource = {}
        for resource, devices in offers.items():
            sorts = _by_sort(resource, devices)
            for sort, alike in sorts.items():
                if name := self._narrow.get(sort):
                    usable[class_resource(name)] = alike
                else:
                    (mixed if len(sorts) > 1 else usable).setdefault(resource, []).extend(alike)
        return usable, mixed

    def missing_classes(self) -> Iterator[Json]:
        taken = {each.name for each in self._snapshot.all(DeviceClass)}
        for (resource, attributes), offer in self._samples.items():
            wide = self._snapshot.get(DeviceClass, class_in(resource))
            if self._narrow[resource, attributes] or not wide or not attributes:
                continue
            name = free_name(" ".join(value for _, value in attributes), taken)
            taken.add(name)
            of_driver = f"device.attributes[{json.dumps(offer.source.driver)}]"
            tests = (f'"{key}" in {of_driver} && {of_driver}.{key} == {json.dumps(value)}' for key, value in attributes)
            selectors = [{"cel": {"expression": expression}} for expression in (*wide.selectors, *tests)]
            yield DeviceClass.api.manifest(name, spec={"selectors": selectors})

    def _class_of_only(self, wanted: list[Offer], devices: list[Offer]) -> str:
        """The name of a class that selects just the wanted ones among the node's devices. Empty if there is none."""
        sources = {offer.source for offer in devices}
        for each in sorted(self._snapshot.all(DeviceClass), key=lambda each: each.name):
            with suppress(SelectorError):
                chosen = {Offer(device, source).id for source in sources for device in selected(each.selectors, source)}
                if chosen == {offer.id for offer in wanted}:
                    return each.name
        return ""


def product_of(offer: Offer) -> str:
    names = (value for key, value in offer.device.attributes if key in MODEL_ATTRIBUTES and isinstance(value, str))
    return next((name for name in names if not is_placeholder(name)), "")


def sorts_in_words(offers: list[Offer]) -> set[str]:
    return {partition_in(offer.device) or product_of(offer) or "unnamed" for offer in offers}


def free_name(title: str, taken: Container[str]) -> str:
    # Leaves room for a number, so that the name fits into a label and into a resource name.
    stem = re.sub("[^a-z0-9]+", "-", title.lower())[: LONGEST_LABEL - 4].strip("-") or "nodes"
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name


def _by_sort(resource: str, devices: list[Offer]) -> dict[_Sort, list[Offer]]:
    sorts: dict[_Sort, list[Offer]] = {}
    keys = (*MODEL_ATTRIBUTES, *PARTITION_ATTRIBUTES)
    for offer in devices:
        attributes = dict(offer.device.attributes)
        identity = tuple((key, value) for key in keys if isinstance(value := attributes.get(key), str) and value)
        sorts.setdefault((resource, identity), []).append(offer)
    return sorts
