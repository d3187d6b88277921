"""Any text as LaTeX that pdflatex compiles without a package, and the room that it takes."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

from mlca.text import printable


def _pairs(text: str) -> dict[str, str]:
    return {each[0]: each[1:] for each in text.split()}


_MATHS = _pairs(r"""
    α\alpha β\beta γ\gamma δ\delta ε\varepsilon ϵ\epsilon ζ\zeta η\eta θ\theta ϑ\vartheta ι\iota
    κ\kappa λ\lambda μ\mu µ\mu ν\nu ξ\xi οo π\pi ρ\rho σ\sigma ς\varsigma τ\tau υ\upsilon φ\varphi
    ϕ\phi χ\chi ψ\psi ω\omega Γ\Gamma Δ\Delta ∆\Delta Θ\Theta Λ\Lambda Ξ\Xi Π\Pi Σ\Sigma Υ\Upsilon
    Φ\Phi Ψ\Psi Ω\Omega ≥\geq ≤\leq ⩾\geq ⩽\leq ≠\neq ≈\approx ≡\equiv ∼\sim ±\pm ×\times
    ÷\div ·\cdot −- ∞\infty √\surd ∑\Sigma ∈\in →\rightarrow ←\leftarrow ↔\leftrightarrow
    ↑\uparrow ↓\downarrow •\bullet †\dagger ‡\ddagger ℓ\ell °^\circ ′^\prime
""")
_TEXT = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    # The first three would extend a preceding \\, and the others may form ligatures or shorthands.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | _pairs(r"""
        \\textbackslash{} <\textless{} >\textgreater{} |\textbar{} ~\textasciitilde{}
        ^\textasciicircum{} "\texttt{\char34} –-- —--- ‐- ‑- ‘{`} ’' “{``} ”''
        …\dots{} ß\ss{} æ\ae{} Æ\AE{} œ\oe{} Œ\OE{} ø\o{} Ø\O{} ł\l{} Ł\L{} ı\i{} ¡!` ¿?` §\S{}
        £\pounds{} €\texteuro{} ©\textcopyright{} ⁄/
        ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΧX
    """)
    | {c: rf"{{\fontencoding{{T1}}\selectfont {c}}}" for c in "ąĄęĘįĮųŲðÐþÞđĐŋŊ«»„"}
)
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030c\u030a\u030b\u0323\u0326\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"vrHdcc", strict=True))
_MATHS_NAMES = ("grave", "acute", "hat", "tilde", "bar", "breve", "dot", "ddot", "check")
_MATHS_ACCENTS = dict(zip(_MARKS, _MATHS_NAMES, strict=False))
_SCRIPTS = {"<sub>": "textsubscript", "<super>": "textsuperscript"}
_SIGNS = re.compile(r"(?<![^ (=,\[])-(?=\.?\d|inf)|[<>]=|->|(?<![^ (])-(?![^ )])")
_SPELT = {"<=": "≤", ">=": "≥", "->": "→"}
_CHARACTER = re.compile(".[\u0300-\u036f]*", re.DOTALL)
# Of Computer Modern, which is wider than Times and its like.
_WIDTHS = {
    character: width
    for width, characters in {
        0.28: ".,:;!|'’`il[]",
        0.34: " -fj",
        0.4: "()rstI",
        0.45: "cezᵃᵇᶜᵈᵉ",
        0.5: "0123456789ago/*$–“”{}\\^_?",
        0.56: 'bdhnpqukvxyJS"',
        1.03: "MW—…→←↔∞",
        0.84: "m%",
    }.items()
    for character in characters
}
_OTHER_WIDTH, _CODE_WIDTH = 0.78, 5.2


@lru_cache(maxsize=2**14)
def escaped(text: str) -> str:
    """It stays text. A character that pdflatex lacks shows its code, as in [U+4E2D]."""
    pieces = pairwise([*_characters(text), ""])
    # Two hyphens would join into a dash.
    return "".join(_tex(this) + "{}" * (this == after == "-") for this, after in pieces)


@lru_cache(maxsize=2**14)
def text_width(text: str) -> float:
    """In ems. A space at the end stands for a digit."""
    bare = text.rstrip(" ")
    widths = (
        _CODE_WIDTH if "Umathcode" in _tex(each) else _WIDTHS.get(each[0], _OTHER_WIDTH)
        for each in _characters(bare)
    )
    return sum(widths) + _WIDTHS["0"] * (len(text) - len(bare))


def _characters(text: str) -> list[str]:
    """With their accents, and with true signs for a minus, a dash and an arrow."""

    def sign(found: re.Match[str]) -> str:
        follows = found.string[found.end() : found.end() + 1]
        return _SPELT.get(found[0], "−" if follows.strip(" )") else "–")

    return _CHARACTER.findall(_SIGNS.sub(sign, unicodedata.normalize("NFC", printable(text))))


@lru_cache(maxsize=2**10)
def _tex(character: str) -> str:
    if character in _MATHS:
        return f"${_MATHS[character]}$"
    if character in _TEXT or character.isascii():
        return _TEXT.get(character, character)
    base, *marks = list(unicodedata.normalize("NFD", character))
    if marks and base in _MATHS and set(marks) <= _MATHS_ACCENTS.keys():
        opening = "".join(rf"\{_MATHS_ACCENTS[mark]}{{" for mark in reversed(marks))
        return f"${opening}{_MATHS[base]}{'}' * len(marks)}$"
    if marks and _TEXT.get(base, base).isascii() and base.isalpha() and set(marks) <= set(_MARKS):
        opening = "".join(rf"\{_ACCENTS[mark]}{{" for mark in reversed(marks))
        return f"{opening}{_tex(base)}{'}' * len(marks)}"
    if (plain := unicodedata.normalize("NFKC", character)) != character:
        script = _SCRIPTS.get(unicodedata.decomposition(base).partition(" ")[0])
        return rf"\{script}{{{escaped(plain)}}}" if script else escaped(plain)
    codes = " ".join(f"U+{ord(each):04X}" for each in character)
    shown = _TEXT.get(base, base) + "".join(marks) if base.isascii() else character
    return rf"{{\ifdefined\Umathcode {shown}\else[{codes}]\fi}}"
