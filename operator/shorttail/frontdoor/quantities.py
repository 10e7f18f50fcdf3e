"""The quantities in a question, each with its sign, point and unit."""

import re

_NUMBER = (
    r"[.,]?\d+(?:[.,]\d+)*|\b(?i:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    r"|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|(?:m|b|tr)illion"
    r"|first|second|third|(?:four|fif|six|seven|eigh|nin|ten)th|half|quarter|dozen|once|twice"
    r"|double|triple)\b"
)
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<word>[^\W\d]+(?:['\u2019][^\W\d]+)*)|\S")
_MEASURES = re.compile(
    r"(?:minus|plus|negative|positive|point|over|under|above|below|least|most|more|less|percent"
    r"|\w*(?:gram|gramme|met(?:er|re)|lit(?:er|re)|byte|bit|watt|volt|second)|kilo|ton|tonne|pound"
    r"|ounce|oz|lb|kg|mg|mcg|ml|km|cm|mm|mile|yard|foot|feet|inch|inches|gallon|pint|cup|\w+spoon"
    r"|minute|hour|day|night|week|month|year|hourly|daily|nightly|weekly|monthly|yearly|annually"
    r"|celsius|fahrenheit|kelvin|dollar|euro|cent|yen|usd|eur|gbp|jpy|cny|inr|chf|cad|aud)s?"
)
"""These change a quantity from anywhere in the sentence, as in "5 mg a day"."""
_BEFORE_A_UNIT = ("per", "square", "sq", "cubic", "fluid", "fl", "degree", "degrees")
_PUNCTUATION = ".,;?"
_LONGEST_SYMBOL = 4


def of(question: str) -> list[str]:
    """The word after a number is taken for its unit, so that no list need know every unit."""
    tokens = list(_TOKEN.finditer(question))
    if not any(token["number"] or token[0].isnumeric() for token in tokens):
        return []
    found, unit_is_next = [], False
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        text, plain = token[0], token[0].lower()
        if token["number"] or text[0].isnumeric():
            found.append(plain)
            unit_is_next = True
        elif token["word"]:
            # The case of a symbol tells mW from MW, and one in capitals may be a currency.
            code = len(text) > 1 and text.isupper() and following and following["number"]
            if unit_is_next or code or plain in _BEFORE_A_UNIT or _MEASURES.fullmatch(plain):
                found.append(text if unit_is_next and len(text) <= _LONGEST_SYMBOL else plain)
            unit_is_next = plain in _BEFORE_A_UNIT
        elif text in _PUNCTUATION:
            unit_is_next = False
        else:
            found.append(text)
            unit_is_next = True
    return found
