import pytest
from transformers.models.mbart50.tokenization_mbart50 import FAIRSEQ_LANGUAGE_CODES as MBART
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES as NLLB

from nmt_env.toolkit.errors import InputError
from nmt_env.toolkit.models.hf_languages import own_code, source_prefix

MARIAN = ["ara", "arz", "cmn", "cmn_Hans", "cmn_Hant", "yue_Hant", "pt", "pt_BR", "srp_Cyrl"]
MADLAD = ["zh", "zh_Hant", "no", "fil", "de", "translate", "en", "en_xx_simple"]


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (NLLB, "ko:kor_Hang ar:arb_Arab pl:pol_Latn sw:swh_Latn zh:zho_Hans zh-TW:zho_Hant"),
        (NLLB, "fa:pes_Arab no:nob_Latn ms:zsm_Latn tl:tgl_Latn pt-BR:por_Latn German:deu_Latn"),
        (NLLB, "ja:jpn_Jpan yo:yor_Latn yor:yor_Latn sq:als_Latn mn:khk_Cyrl ku:kmr_Latn"),
        (MBART, "ja:ja_XX ar:ar_AR deu:de_DE zho_Hans:zh_CN pt-BR:pt_XX en:en_XX"),
        (MARIAN, "zh:cmn_Hans zh-TW:cmn_Hant ar:ara pt:pt pt-BR:pt_BR sr:srp_Cyrl"),
        (MADLAD, "cmn:zh zh-Hant:zh_Hant nb:no tl:fil deu_Latn:de eng:en"),
    ],
)
def test_a_models_own_code(codes, expected):
    pairs = dict(pair.split(":") for pair in expected.split())
    assert {language: own_code(language, codes) for language in pairs} == pairs


def test_each_three_letter_code_of_nllb_means_itself():
    assert [code for code in NLLB if own_code(code[:3], NLLB)[:3] != code[:3]] == []


@pytest.mark.parametrize("language", ["de", "xx", "sr-Latn", "mul"])
def test_another_language_or_script_is_refused(language):
    with pytest.raises(InputError, match="no language"):
        own_code(language, MARIAN)


def test_t5_is_told_names():
    assert source_prefix("t5", [], ("eng", "pl")) == "translate English to Polish: "
    assert source_prefix("t5", [], ("Polish", "xx")) == "translate Polish to xx: "
    codes = ["cs", "es", "fr", "it", "ja", "nl", "pt", "ro", "ru", "yo", "zh"]
    assert [source_prefix("t5", [], (code, "de")).split()[1] for code in codes] == [
        "Czech",
        "Spanish",
        "French",
        "Italian",
        "Japanese",
        "Dutch",
        "Portuguese",
        "Romanian",
        "Russian",
        "Yoruba",
        "Chinese",
    ]
    assert source_prefix("marian", ["a"], ("en", "de")) == ""
