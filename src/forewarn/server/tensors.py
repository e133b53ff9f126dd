"""Decode Open Inference requests and encode their responses, as JSON or with the binary tensor extension."""

import struct
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import simdjson
from fastapi import Response
from numpy.typing import NDArray

from forewarn.core.types import FeatureMatrix
from forewarn.server.request_bodies import check_row_count, decode_json_body
from forewarn.server.responses import HttpError, build_json_response

JSON_LENGTH_HEADER = "inference-header-content-length"
OUTPUT_DATATYPES = {"score": "FP64", "level": "BYTES"}
_DTYPES: dict[str, np.dtype[np.floating]] = {"FP32": np.dtype("<f4"), "FP64": np.dtype("<f8")}
_MAX_MAGNITUDE = 1e38
_VALUE_SCHEMA = {"type": ["number", "null"]}
_DATA_SCHEMA = {
    "type": "array",
    "items": {"anyOf": [_VALUE_SCHEMA, {"type": "array", "items": _VALUE_SCHEMA}]},
}
# simdjson fills an array without creating a Python object for each number, but cannot represent null in it.
_NULL_SENTINEL = 1.2345678987654321e307

InferenceParameters = dict[str, str | int | float | bool] | None


class InputTensor(msgspec.Struct):
    """An input tensor of an inference request. `data` is flat or nested by row, with null for a missing value."""

    name: str
    shape: list[int]
    datatype: Literal["FP32", "FP64"]
    data: Annotated[msgspec.Raw, msgspec.Meta(extra_json_schema=_DATA_SCHEMA)] = msgspec.field(
        default_factory=msgspec.Raw
    )
    parameters: InferenceParameters = None


class RequestedOutput(msgspec.Struct):
    """An entry of `InferenceRequest.outputs`, which names an output tensor to return."""

    name: Literal["score", "level"]
    parameters: InferenceParameters = None


class InferenceRequest(msgspec.Struct):
    """The body of an inference request."""

    inputs: list[InputTensor]
    id: str | None = None
    outputs: list[RequestedOutput] | None = None
    parameters: InferenceParameters = None


class OutputTensor(msgspec.Struct, omit_defaults=True):
    """An output tensor of an inference response. If binary, its `data` is None and its bytes follow the JSON."""

    name: str
    shape: list[int]
    datatype: str
    data: list[float | str] | None = None
    parameters: InferenceParameters = None


class InferenceResponse(msgspec.Struct):
    """The body of an inference response."""

    model_name: str
    model_version: str
    id: str
    outputs: list[OutputTensor]


_DECODER = msgspec.json.Decoder(InferenceRequest)


def decode_inference_request(
    body: bytes, json_length: str | None, feature_names: list[str]
) -> tuple[InferenceRequest, FeatureMatrix]:
    """Return the request in `body` and its feature matrix, or raise `HttpError`.

    `json_length` is the value of `JSON_LENGTH_HEADER`, the offset of the binary data, or None without that header.
    """
    if json_length is not None and not (json_length.isdecimal() and len(json_length) < 12):
        raise HttpError(
            400, f"The header {JSON_LENGTH_HEADER} is {json_length!r}. Give the length of the JSON in bytes."
        )
    binary_offset = len(body) if json_length is None else int(json_length)
    request = decode_json_body(_DECODER, body[:binary_offset])
    input_names = [tensor.name for tensor in request.inputs]
    if input_names != ["features"]:
        raise HttpError(422, f"The model has one input, 'features', and the request has {input_names[:5]}.")
    (tensor,) = request.inputs
    if len(tensor.shape) != 2 or tensor.shape[0] < 1 or tensor.shape[1] != len(feature_names):
        raise HttpError(
            422,
            f"The shape is {tensor.shape[:5]}, not [rows, {len(feature_names)}]. "
            "The model's metadata names the columns.",
        )
    check_row_count(tensor.shape[0])
    json_data = bytes(tensor.data)
    is_json = json_data not in (b"", b"null")
    if is_json:
        values = _parse_json_values(json_data, *tensor.shape)
    else:
        values = _parse_binary_values(body[binary_offset:], tensor)
    # The negated comparison is also true for NaN.
    if not np.abs(values).max() <= _MAX_MAGNITUDE:
        is_null = values == _NULL_SENTINEL if is_json else np.zeros(len(values), np.bool_)
        _check_value_range(values, is_null, feature_names)
        values = np.where(is_null, np.nan, values)
    return request, values.astype(np.float32, copy=False).reshape(tensor.shape)


def encode_inference_response(
    request: InferenceRequest, response: InferenceResponse, values_by_output: dict[str, list[Any]]
) -> Response:
    """Return `response` as an HTTP response with the tensors in `request.outputs`, or all if that is empty."""
    is_binary_default = (request.parameters or {}).get("binary_data_output", False)
    is_binary_by_name: dict[str, object] = {
        output.name: (output.parameters or {}).get("binary_data", is_binary_default)
        for output in request.outputs or []
    }
    binary_data = b""
    for name, is_binary in (is_binary_by_name or dict.fromkeys(OUTPUT_DATATYPES, is_binary_default)).items():
        tensor = OutputTensor(name, [len(values_by_output[name])], OUTPUT_DATATYPES[name])
        if is_binary:
            encoded_values = _encode_binary_values(values_by_output[name], tensor.datatype)
            tensor.parameters = {"binary_data_size": len(encoded_values)}
            binary_data += encoded_values
        else:
            tensor.data = values_by_output[name]
        response.outputs.append(tensor)
    if not binary_data:
        return build_json_response(response)
    json_data = msgspec.json.encode(response)
    headers = {JSON_LENGTH_HEADER: str(len(json_data))}
    return Response(json_data + binary_data, headers=headers, media_type="application/octet-stream")


def _check_value_range(
    values: NDArray[np.floating], is_null: NDArray[np.bool_], feature_names: list[str]
) -> None:
    """Raise `HttpError` for the first of `values` that is NaN or exceeds `_MAX_MAGNITUDE`, except where `is_null`."""
    invalid_indices = np.flatnonzero(~is_null & ~(np.abs(values) <= _MAX_MAGNITUDE))
    if len(invalid_indices):
        row_index, column_index = divmod(int(invalid_indices[0]), len(feature_names))
        value = str(values[invalid_indices[0]]).replace("nan", "NaN")
        raise HttpError(
            422,
            f"{feature_names[column_index]} is {value} in row {row_index}. "
            f"Send numbers within ±{_MAX_MAGNITUDE:g}, or null in JSON for a missing value.",
        )


def _parse_json_values(json_data: bytes, row_count: int, column_count: int) -> NDArray[np.floating]:
    """Return the flattened numbers of the array in `json_data`, with `_NULL_SENTINEL` for each null."""
    value_count = row_count * column_count
    if b"n" in json_data:
        json_data = json_data.replace(b"null", b"%r" % _NULL_SENTINEL)
    try:
        array: Any = simdjson.Parser().parse(json_data)
        values = np.frombuffer(array.as_buffer(of_type="d"))
        has_shape = len(array) == value_count or [len(row) for row in array] == [column_count] * row_count
    except ValueError, TypeError, AttributeError, RuntimeError:
        has_shape = False
    if not has_shape or len(values) != value_count:
        raise HttpError(
            422,
            f"`data` has to hold {value_count:,} numbers or nulls for its shape: flat, or in rows of {column_count}.",
        )
    return values


def _parse_binary_values(data: bytes, tensor: InputTensor) -> NDArray[np.floating]:
    expected_size = tensor.shape[0] * tensor.shape[1] * _DTYPES[tensor.datatype].itemsize
    if len(data) != expected_size:
        raise HttpError(
            422, f"The input has no `data` and {len(data):,} binary bytes, not {expected_size:,}."
        )
    return np.frombuffer(data, _DTYPES[tensor.datatype])


def _encode_binary_values(values: list[Any], datatype: str) -> bytes:
    if datatype == "BYTES":
        return b"".join(struct.pack("<I", len(text)) + text.encode() for text in values)
    return np.array(values, _DTYPES[datatype]).tobytes()
