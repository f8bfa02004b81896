"""The words in which providers refuse a request that a shorter history would cure. Few have a code for it."""

import re

_TOO_MANY_TOKENS = (
    r"context[_ ](length|window|size|limit)[_ ]?(has been |is |was )?exceeded|exceed_context_size_error",
    r"context[_ ]overflow|max(imum)? (allowed )?(context|prompt|model|input|sequence) (length|limit|size|window)",
    r"(exceed(s|ed)?|overflows|(longer|greater) than) (the |this )?(model'?s? )?(available |max(imum)? )?context",
    r"(prompt|input|conversation|context) (is |was )?too long|prompt exceeds max|reduce the length",
    r"context length (of|is) only|n_keep\W+\d+\W+n_ctx|configured context size",  # LM Studio, vLLM, DS4.
    r"(input|prompt) token count|number of (input )?tokens allowed",  # Gemini, Copilot.
    r"input (length|tokens|exceeds)[^.]{0,40}(maximum number of tokens|(model|configured) limit)",
    r"input tokens exceeded|too many (input tokens|total text bytes)",  # Bedrock.
    r"too many tokens:|total (number of )?tokens[^.]{0,60}exceed",  # Cohere.
    r"`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",  # Text Generation Inference.
    r"context window exceeds limit|exceeded model token limit|range of input length",  # MiniMax, Kimi, Alibaba.
    r"tokens in request more than max|tokens_limit_reached",  # Z.ai, GitHub Models.
    r"(content|output|text)': string too long",  # OpenAI, of one huge message.
)
# These speak of the whole request. One file that is too large by itself is a `BadRequest`.
_TOO_MANY_BYTES = (
    r"(request|payload|entity|body)[_ ](body |size )?(is |was )?too[_ ](large|big)|BadRequest\.TooLarge",
    r"(request|payload|body)( size| length)?( \([^)]{0,30}\))? exceed(s|ed) (the )?(max|limit|allowed)",
    r"max bytes to request body|request body: length limit exceeded|content length exceeded",
    r"total (image|file|referenced files?) (size|bytes)",
)
_TOO_MANY_FILES = (
    r"too many (input )?(images|pictures|documents|files|videos)|too much media|many-image requests",
    r"(at most|up to|more than|maximum of) \d+ (image|document|video|file|PDF page)",
    r"max(imum)? (allowed )?number of (input )?(images|documents|files)|\d+ images, exceeding",
    r"(number of (input )?images|image count)[^.]{0,40}(exceed|more than|too (large|high))",
)
OVERFLOW = re.compile("|".join([*_TOO_MANY_TOKENS, *_TOO_MANY_BYTES, *_TOO_MANY_FILES]), re.IGNORECASE)
