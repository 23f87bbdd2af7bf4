"""Mocks register only the eks components. This adds their children, by running the eks stand-in in-process."""

from pulumi.runtime import proto

from tests.engine.standins import aws, eks
from tests.engine.standins.values import decode, encode, plain


class Expansion:
    """Plays the engine's resource monitor and the aws provider for the stand-in."""

    def __init__(self, region: str) -> None:
        self.region = region
        self.children: dict[str, dict] = {}  # by URN, each with its type, id, inputs and outputs
        self._outputs: dict[str, dict] = {}

    def construct(self, request: proto.RegisterResourceRequest) -> None:
        asked = proto.ConstructRequest(
            type=request.type, name=request.name, parent=request.parent, inputs=request.object
        )
        component = eks.Component(asked, self)
        component.finish(eks.COMPONENTS[request.type](component))

    def RegisterResource(self, request):
        stack, project, types, _ = request.parent.split("::")
        # Like the mocks, this names only the nearest parent of a top-level component.
        parents = types if "$eks:index:" in types else types.rpartition("$")[2]
        urn, inputs = f"{stack}::{project}::{parents}${request.type}::{request.name}", plain(decode(request.object))
        identifier, outputs = "", inputs
        if request.type.startswith("aws:"):
            named_by = aws.kind_of(urn).named_by
            named = {named_by: f"{request.name}-1a2b3c4"} if named_by else {}
            identifier, outputs = aws.invent(aws.kind_of(urn), named | inputs, self.region)
        self._outputs[urn] = outputs
        if request.custom:
            self.children[urn] = {"type": request.type, "id": identifier, "inputs": inputs, "outputs": outputs}
        return proto.RegisterResourceResponse(urn=urn, id=identifier, object=encode(outputs))

    def RegisterResourceOutputs(self, request):
        self._outputs[request.urn] = decode(request.outputs)

    def Invoke(self, request):
        return proto.InvokeResponse(**{"return": encode({"state": self._outputs[request.args["urn"]]})})
