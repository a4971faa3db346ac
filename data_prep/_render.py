"""Draws scenes with headless OpenGL."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from data_prep import _scenes
from emjax.datasets.shapes import COLORS
from emjax.support.errors import Error
from emjax.support.files import reason

_RGB = {
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "blue": (0, 0, 1),
    "cyan": (0, 1, 1),
    "magenta": (1, 0, 1),
    "yellow": (1, 1, 0),
    "black": (0, 0, 0),
    "white": (1, 1, 1),
}
_OVERSAMPLING = 2  # against jagged edges: drivers differ less in this than in multisampling

_VERTEX_SHADER = """
#version 330
uniform mat3 axes;
uniform vec3 eye, center;
uniform float focal_length, turn;
in vec3 position, normal;
out vec3 place, facing;

void main() {
    mat3 rotation = mat3(cos(turn), sin(turn), 0, -sin(turn), cos(turn), 0, 0, 0, 1);
    place = center + rotation * position;
    facing = rotation * normal;
    vec3 seen = (place - eye) * axes;
    // Depth runs from -1 at a distance of 1 towards 1. The image's first row is its top.
    gl_Position = vec4(focal_length * vec2(seen.x, -seen.y), seen.z - 2.0, seen.z);
}
"""
_FRAGMENT_SHADER = """
#version 330
uniform vec3 eye, color, other_color;
uniform float shine;
in vec3 place, facing;
out vec4 pixel;
const vec3 light = normalize(vec3(-0.45, -0.5, 0.75));

void main() {
    vec3 normal = normalize(facing), halfway = normalize(light + normalize(eye - place));
    vec3 paint = mix(color, other_color, mod(floor(place.x) + floor(place.y), 2.0));
    float diffuse = max(dot(normal, light), 0.0);
    float highlight = 0.12 * diffuse + 0.4 * pow(max(dot(normal, halfway), 0.0), 40.0);
    pixel = vec4(paint * (0.35 + 0.6 * diffuse) + shine * highlight, 1.0);
}
"""


def _lathe(segments: list[tuple[float, ...]], sides: int, flat: bool = False) -> np.ndarray:
    """Triangles [n, position and normal] from turning an outline about the vertical.

    A segment is (radius, height, the normal's slope in radians) at one end, then at the other.
    `flat` shades each side as one face.
    """
    vertices = []
    for segment in segments:
        for side in range(sides):
            for end, edge in ((0, 0), (0, 1), (1, 1), (0, 0), (1, 1), (1, 0)):
                radius, height, slope = segment[3 * end : 3 * end + 3]
                at, to = 2 * np.pi * (side + np.array([edge, 0.5 if flat else edge])) / sides
                position = radius * np.cos(at), radius * np.sin(at), height
                normal = np.cos(slope) * np.cos(to), np.cos(slope) * np.sin(to), np.sin(slope)
                vertices.append((*position, *normal))
    return np.array(vertices, np.float32)


def _meshes() -> list[np.ndarray]:
    """The cube, the sphere, the cylinder and the ground. The camera never sees an underside."""

    def top(radius: float, height: float) -> tuple[float, ...]:
        return 0, height, np.pi / 2, radius, height, np.pi / 2

    def prism(radius: float, height: float) -> list[tuple[float, ...]]:
        return [top(radius, height), (radius, height, 0, radius, -height, 0)]

    cube, sphere, cylinder = _scenes.HEIGHTS
    arc = [(sphere * np.cos(a), sphere * np.sin(a), a) for a in np.linspace(-1, 1, 17) * np.pi / 2]
    return [
        _lathe(prism(cube * np.sqrt(2), cube), 4, flat=True),
        _lathe([arc[i] + arc[i + 1] for i in range(16)], 24),
        _lathe(prism(0.6, cylinder), 24),
        _lathe([top(12, 0)], 8),
    ]


def _context() -> Any:
    try:
        import moderngl
    except ImportError as error:
        raise Error(
            "Rendering needs moderngl, which emjax does not install on Linux on Arm, because it "
            "has no wheel there. With a C++ compiler and OpenGL's headers: pip install moderngl"
        ) from error
    try:
        backend: dict[str, Any] = {"backend": "egl"} if sys.platform == "linux" else {}
        return moderngl.create_context(standalone=True, **backend)
    except Exception as error:  # moderngl raises plain Exceptions
        raise Error(
            f"OpenGL could not be started ({reason(error)}). It needs no screen and no GPU. On "
            "Debian or Ubuntu:\n\n"
            "  sudo apt-get install libegl1 libgl1 libegl-mesa0 libgl1-mesa-dri"
        ) from error


class Renderer:
    def __init__(self, size: int) -> None:
        self._gl = gl = _context()
        gl.enable(gl.DEPTH_TEST)
        self._frame = gl.simple_framebuffer((size * _OVERSAMPLING,) * 2)
        self._program = gl.program(vertex_shader=_VERTEX_SHADER, fragment_shader=_FRAGMENT_SHADER)
        self._set(axes=_scenes.AXES, eye=_scenes.EYE, focal_length=_scenes.FOCAL_LENGTH)
        *self._shapes, self._ground = (
            gl.vertex_array(self._program, gl.buffer(mesh.tobytes()), "position", "normal")
            for mesh in _meshes()
        )

    def _set(self, **uniforms: Any) -> None:
        for name, value in uniforms.items():
            self._program[name].write(np.asarray(value, np.float32).tobytes())

    def render(self, scene: _scenes.Scene) -> Image.Image:
        with self._gl:
            self._frame.use()
            self._frame.clear()
            dark, other = scene.ground
            self._set(center=(0, 0, 0), turn=0, color=dark, other_color=other, shine=0)
            self._ground.render()
            for shape, color, center, turn in zip(
                self._shapes, scene.colors, scene.centers, scene.turns, strict=False
            ):
                rgb = _RGB[COLORS[color]]
                self._set(center=center, turn=turn, color=rgb, other_color=rgb, shine=1)
                shape.render()
            pixels = self._frame.read()
        return Image.frombytes("RGB", self._frame.size, pixels).reduce(_OVERSAMPLING)
