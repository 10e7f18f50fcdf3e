"""The quantities in a question, each with its sign, point and unit."""

import re

_NUMBER = (
    r"[.,]?\d+(?:[.,]\d+)*|\b(?i:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    r"|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|(?:m|b|tr)illion"
    r"|first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie|hundred"
    r"|thousand|(?:m|b|tr)illion)th|half|quarter|dozen|once|twice|double|triple)\b"
)
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<word>[^\W\d]+(?:['\u2019][^\W\d]+)*)|\S")
_UNITS = re.compile(
    r"(?:(?:pico|nano|micro|milli|centi|deci|deca|hecto|kilo|mega|giga|tera|peta|[kmgt][ie]bi)?"
    r"(?:gram|gramme|met(?:er|re)|lit(?:er|re)|byte|bit|watt|volt|amp|joule|calorie|second)"
    r"|[kmn\u00b5\u03bc]?[glm]|mcg|ug|cm|[cd]l|cc|iu|[kmgt]i?b|[kmg](?:w|wh|hz)|k?cal|mph|kph"
    r"|kilo|ton|tonne|pound|ounce|oz|lb|mile|mi|yard|yd|foot|feet|ft|inch|inches|acre|hectare"
    r"|gallon|gal|quart|qt|pint|pt|cup|\w+spoon|tsp|tbsp|percent"
    r"|sec|minute|min|hour|hr|h|day|night|week|wk|month|mo|year|yr"
    r"|hourly|daily|nightly|weekly|monthly|yearly|annually"
    r"|celsius|fahrenheit|kelvin|dollar|euro|cent|yen|usd|eur|gbp|jpy|cny|inr|chf|cad|aud)s?"
)
"""A unit counts anywhere in the sentence, as in "5 mg a day", and with no number, as in "a mg"."""
_QUALIFIERS = re.compile(
    r"(?:minus|plus|negative|positive|point|over|under|above|below|least|most|more|less)s?"
)
"""These words count only in a sentence that has a number."""
_BEFORE_A_UNIT = ("per", "square", "sq", "cubic", "fluid", "fl", "degree", "degrees")
_PUNCTUATION = ".,;?"
_LONGEST_SYMBOL = 4


def of(question: str) -> list[str]:
    """The word after a number is taken for its unit, so that no list need know every unit."""
    tokens = list(_TOKEN.finditer(question))
    if not any(token["number"] or token[0].isnumeric() for token in tokens):
        return [word for token in tokens if _UNITS.fullmatch(word := token[0].lower())]
    found, unit_is_next = [], False
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        text, plain = token[0], token[0].lower()
        if token["number"] or text[0].isnumeric():
            found.append(plain)
            unit_is_next = True
        elif token["word"]:
            # The case of a symbol tells mW from MW, and one in capitals may be a currency.
            code = len(text) > 1 and text.isupper() and following and following["number"]
            listed = _UNITS.fullmatch(plain) or _QUALIFIERS.fullmatch(plain)
            if unit_is_next or code or listed or plain in _BEFORE_A_UNIT:
                found.append(text if unit_is_next and len(text) <= _LONGEST_SYMBOL else plain)
            unit_is_next = plain in _BEFORE_A_UNIT
        elif text in _PUNCTUATION:
            unit_is_next = False
        else:
            found.append(text)
            unit_is_next = True
    return found
