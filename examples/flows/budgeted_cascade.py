"""Ask a small model first, and a large one when that answer is not accepted, for as long as its budget lasts."""

import stand_in

import golato_rx as gx

# With GOLATO_MODEL set, both are that model, at these prices.
small = stand_in.model("small", "I am not sure.", price=gx.Price(input=0.1, output=0.4))
large = stand_in.model("large", "It was in 1905.", price=gx.Price(input=5, output=25))

everything, for_large = gx.Budget(), gx.Budget(dollars=0.003)


def names_a_year(result: gx.Ok[gx.AssistantMessage]) -> bool:
    return any(character.isdigit() for character in result.response.text)


# The cache lets the small model's answer serve twice: in the cascade, and as the last resort.
cheap = gx.cache(gx.metered(small, everything))
dear = gx.metered(gx.metered(large, for_large), everything)
model = gx.fallback(gx.cascade(cheap, dear, accept=names_a_year), cheap)

for country in ("Norway", "Finland", "Iceland", "Estonia", "Latvia"):
    question = f"When did {country} become independent?"
    result = gx.generate_sync(model, question, options=gx.Options(max_output_tokens=100))
    print(f"{country}: {result.unwrap().model}, ${result.cost:f}")

print(f"The large model took ${for_large.cost:f} of ${for_large.dollars}, and both took ${everything.cost:f}.")
