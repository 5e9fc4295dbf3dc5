"""Minimal ND2 and LIF files, since neither vendor's writer is on PyPI."""

import struct

import numpy as np

ND2_MAGIC, ND2_FRAME_NAME_LENGTH = 0x0ABECEDA, 4072
ND2_MAP_END = b"ND2 CHUNK MAP SIGNATURE 0000001!"
LIF_DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "M": 10}
LIF_STEPS = {"X": 0.5e-6, "Y": 0.5e-6, "Z": -1.5e-6, "T": 30, "M": 1}


def encode_nd2(values, names, is_calibrated=True):
    """Encode (time, position, slice, channel, height, width) uint16 `values`."""
    time_count, position_count, slice_count, channel_count, height, width = values.shape
    frames = np.moveaxis(values, 3, 5).reshape(-1, height, width, channel_count)
    attributes = {
        **{"uiWidth": width, "uiHeight": height, "uiWidthBytes": frames[0, 0].nbytes},
        **{"uiComp": channel_count, "uiSequenceCount": len(frames)},
        **{"uiBpcInMemory": 16, "uiBpcSignificant": 12},
    }
    planes = {
        f"a{index}": {"sDescription": name, "pFluorescentProbe": {"m_sName": name}}
        for index, name in enumerate(names)
    }
    picture = {"bCalibrated": is_calibrated, "dCalibration": 0.5}
    picture["sPicturePlanes"] = {"uiCount": channel_count, "sPlaneNew": planes}
    points = {f"i{index}": {"dPosX": float(index)} for index in range(position_count)}
    experiment = {"eType": 4, "uLoopPars": {"uiCount": slice_count, "dZStep": 1.5}}
    time_loop = {"uiCount": time_count, "dStart": 0.0, "dPeriod": 30e3, "dDuration": 0.0}
    for loop_type, loop in (2, {"Points": points}), (1, time_loop):
        experiment = {"eType": loop_type, "uLoopPars": loop, "ppNextLevelEx": {"i0": experiment}}
    chunks = {
        b"ImageAttributesLV!": _encode_variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": _encode_variant("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": _encode_variant("SLxExperiment", experiment),
    }
    chunks |= {
        b"ImageDataSeq|%d!" % i: bytes(8) + frame.tobytes() for i, frame in enumerate(frames)
    }
    content = _encode_chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
    chunk_map = b""
    for name, data in chunks.items():
        chunk_map += name + struct.pack("<QQ", len(content), len(data))
        content += _encode_chunk(name.ljust(ND2_FRAME_NAME_LENGTH, b"\0"), data)
    chunk_map += ND2_MAP_END + struct.pack("<Q", len(content))
    return content + _encode_chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", chunk_map)


def encode_lif(*images):
    """Encode (axes, uint16 values, dye names) triples. S, the last axis, is blue, green and red."""
    elements, blocks = "", b""
    for number, (axes, values, names) in enumerate(images):
        strides = dict(zip(axes, np.ascontiguousarray(values).strides, strict=True))
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="{3 - index if "S" in axes else 0}" '
            'Resolution="16" NameOfMeasuredQuantity="" Min="0" Max="65535" Unit="" LUTName="Gray" '
            f'IsLUTInverted="0" BytesInc="{index * strides.get("C", 2)}" BitInc="0">'
            f"<ChannelProperty><Key>DyeName</Key><Value>{name}</Value></ChannelProperty>"
            "</ChannelDescription>"
            for index, name in enumerate(names)
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{LIF_DIMENSION_IDS[axis]}" NumberOfElements="{size}" '
            f'Origin="0" Length="{LIF_STEPS[axis] * (size - 1)}" Unit="m" '
            f'BytesInc="{strides[axis]}" BitInc="0"/>'
            for axis, size in zip(axes, values.shape, strict=True)
            if axis not in "CS"
        )
        block_id = f"MemBlock_{number}"
        elements += (
            f'<Element Name="Series{number}"><Data><Image><ImageDescription>'
            f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
            "</ImageDescription></Image></Data>"
            f'<Memory Size="{values.nbytes}" MemoryBlockID="{block_id}"/></Element>'
        )
        fields = 0x70, 14 + 2 * len(block_id), 0x2A, values.nbytes, 0x2A, len(block_id)
        blocks += struct.pack("<IIBQBI", *fields) + block_id.encode("utf-16-le") + values.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="Project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 5 + 2 * len(xml), 0x2A, len(xml))
    return header + xml.encode("utf-16-le") + blocks


def _encode_chunk(name, data):
    return struct.pack("<IIQ", ND2_MAGIC, len(name), len(data)) + name + data


def _encode_variant(name, value):
    """Encode a named value in Nikon's binary metadata format."""
    header = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    match value:
        case dict():
            items = b"".join(_encode_variant(*item) for item in value.items())
            sizes = struct.pack("<IQ", len(value), 13 + len(header) + len(items))
            return b"\x0b" + header + sizes + items + bytes(8 * len(value))
        case str():
            return b"\x08" + header + f"{value}\0".encode("utf-16-le")
    type_code, format_ = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([type_code]) + header + struct.pack(format_, value)
