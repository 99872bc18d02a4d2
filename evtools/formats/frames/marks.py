"""The first bytes of pictures and videos. The registry loads this for every file."""

import re

TIFF = rb"II[*+]\0|MM\0[*+]"
PICTURES = {
    "Png": rb"\x89PNG\r\n\x1a\n",
    "Jpeg": rb"\xff\xd8\xff",
    "Bmp": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "Ppm": rb"P[1-6](\s+(#[^\n]*\n\s*)*\d+){2}\s",
    "WebP": rb"RIFF....WEBP",
}
# By the names of FFmpeg's demuxers. None of these follows a reference to another file.
VIDEOS = {
    "avi": rb"RIFF....AVI ",
    "mov": rb"....ftyp|\0...(moov|mdat|wide|free|skip)|....mdat",
    "matroska": rb"\x1aE\xdf\xa3",
    "mpegts": rb"(?=.{0,191}\0)(G.{187}G.{187}G|.{4}G.{191}G.{191}G)",
    "mpeg": rb"\0\0\x01\xba",
    "gif": rb"GIF8[79]a",
    "apng": rb"\x89PNG\r\n\x1a\n((?!IDAT).)*\0\0\0\x08acTL",
    "yuv4mpegpipe": rb"YUV4MPEG2 ",
    "asf": rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",
    "flv": rb"FLV\x01",
    "ogg": rb"OggS\0",
    "ivf": rb"DKIF\0",
    "nut": rb"nut/multimedia container\0",
    "mxf": rb"\x06\x0e\x2b\x34\x02\x05\x01\x01",
    "h264": rb"\0\0\0\x01[\x06\x09\x27\x67]",
    "hevc": rb"\0\0\0\x01[\x40\x46]\x01",
}


def kind_of(head: bytes, marks: dict[str, bytes]) -> str | None:
    return next((kind for kind, mark in marks.items() if re.match(mark, head, re.DOTALL)), None)
