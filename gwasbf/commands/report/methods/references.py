"""The papers that the methods cite, by the words that cite them."""

REFERENCES = {
    "Bulik-Sullivan et al. 2015": "Bulik-Sullivan BK, Loh P-R, Finucane HK, et al. (2015). LD "
    "Score regression distinguishes confounding from polygenicity in genome-wide association "
    "studies. Nature Genetics 47:291–295.",
    "Bulik-Sullivan, Finucane et al. 2015": "Bulik-Sullivan B, Finucane HK, Anttila V, et al. "
    "(2015). An atlas of genetic correlations across human diseases and traits. Nature Genetics "
    "47:1236–1241.",
    "Chen et al. 2016": "Chen H, Wang C, Conomos MP, et al. (2016). Control for population "
    "structure and relatedness for binary traits in genetic association studies via logistic "
    "mixed models. American Journal of Human Genetics 98:653–666.",
    "Devlin and Roeder 1999": "Devlin B, Roeder K (1999). Genomic control for association studies. "
    "Biometrics 55:997–1004.",
    "Dey et al. 2017": "Dey R, Schmidt EM, Abecasis GR, Lee S (2017). A fast and accurate "
    "algorithm to test for binary phenotypes and its application to PheWAS. American Journal of "
    "Human Genetics 101:37–49.",
    "Dey et al. 2019": "Dey R, Nielsen JB, Fritsche LG, et al. (2019). Robust meta-analysis of "
    "biobank-based genome-wide association studies with unbalanced binary phenotypes. Genetic "
    "Epidemiology 43:462–476.",
    "Firth 1993": "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika "
    "80:27–38.",
    "Golan, Lander and Rosset 2014": "Golan D, Lander ES, Rosset S (2014). Measuring missing "
    "heritability: inferring the contribution of common variants. PNAS 111:E5272–E5281.",
    "Kang et al. 2010": "Kang HM, Sul JH, Service SK, et al. (2010). Variance component model to "
    "account for sample structure in genome-wide association studies. Nature Genetics 42:348–354.",
    "Lee et al. 2011": "Lee SH, Wray NR, Goddard ME, Visscher PM (2011). Estimating missing "
    "heritability for disease from genome-wide association studies. American Journal of Human "
    "Genetics 88:294–305.",
    "Lee et al. 2012": "Lee S, Wu MC, Lin X (2012). Optimal tests for rare variant effects in "
    "sequencing association studies. Biostatistics 13:762–775.",
    "Lee, Yang et al. 2012": "Lee SH, Yang J, Goddard ME, Visscher PM, Wray NR (2012). Estimation "
    "of pleiotropy between complex diseases using single-nucleotide polymorphism-derived genomic "
    "relationships and restricted maximum likelihood. Bioinformatics 28:2540–2542.",
    "Lin and Sullivan 2009": "Lin D-Y, Sullivan PF (2009). Meta-analysis of genome-wide "
    "association studies with overlapping subjects. American Journal of Human Genetics 85:862–872.",
    "Liu and Xie 2020": "Liu Y, Xie J (2020). Cauchy combination test: a powerful test with "
    "analytic p-value calculation under arbitrary dependency structures. Journal of the American "
    "Statistical Association 115:393–402.",
    "Loh et al. 2015": "Loh P-R, Tucker G, Bulik-Sullivan BK, et al. (2015). Efficient Bayesian "
    "mixed-model analysis increases association power in large cohorts. Nature Genetics "
    "47:284–290.",
    "Patterson et al. 2006": "Patterson N, Price AL, Reich D (2006). Population structure and "
    "eigenanalysis. PLoS Genetics 2:e190.",
    "Purcell et al. 2007": "Purcell S, Neale B, Todd-Brown K, et al. (2007). PLINK: a tool set for "
    "whole-genome association and population-based linkage analyses. American Journal of Human "
    "Genetics 81:559–575.",
    "Servin and Stephens 2007": "Servin B, Stephens M (2007). Imputation-based analysis of "
    "association studies: candidate regions and quantitative traits. PLoS Genetics 3:e114.",
    "Wakefield 2009": "Wakefield J (2009). Bayes factors for genome-wide association studies: "
    "comparison with P-values. Genetic Epidemiology 33:79–86.",
    "Wang et al. 2020": "Wang G, Sarkar A, Carbonetto P, Stephens M (2020). A simple new approach "
    "to variable selection in regression, with application to genetic fine mapping. Journal of the "
    "Royal Statistical Society B 82:1273–1300.",
    "Wu et al. 2011": "Wu MC, Lee S, Cai T, Li Y, Boehnke M, Lin X (2011). Rare-variant "
    "association testing for sequencing data with the sequence kernel association test. American "
    "Journal of Human Genetics 89:82–93.",
    "Yang et al. 2010": "Yang J, Benyamin B, McEvoy BP, et al. (2010). Common SNPs explain a large "
    "proportion of the heritability for human height. Nature Genetics 42:565–569.",
    "Yang et al. 2014": "Yang J, Zaitlen NA, Goddard ME, Visscher PM, Price AL (2014). Advantages "
    "and pitfalls in the application of mixed-model association methods. Nature Genetics "
    "46:100–106.",
    "Zhou and Stephens 2012": "Zhou X, Stephens M (2012). Genome-wide efficient mixed-model "
    "analysis for association studies. Nature Genetics 44:821–824.",
    "Zou et al. 2022": "Zou Y, Carbonetto P, Wang G, Stephens M (2022). Fine-mapping from summary "
    "data with the “Sum of Single Effects” model. PLoS Genetics 18:e1010299.",
}


def cited_in(text: str) -> list[str]:
    return [paper for words, paper in REFERENCES.items() if words in text]
